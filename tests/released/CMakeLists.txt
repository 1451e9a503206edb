# What release 0.1 gave its users keeps working. files.ir opens the files that it wrote.
#
# Its examples are those in examples/, which the tests `example.*` and manual/commands.ir build and run. This holds
# them to their released text, so that none is edited to suit a change of the API. To show something new, add one.
add_test(NAME released.examples COMMAND sha256sum --check --strict ${CMAKE_CURRENT_SOURCE_DIR}/examples.sha256
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
