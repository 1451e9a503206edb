# Every .ir file below tests/ with a RUN line is a test; run_ir.cpp describes them.
add_executable(run_ir run_ir.cpp)
braze_configure(run_ir)
target_link_libraries(run_ir PRIVATE braze_api)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/tests/*.ir)
foreach(script ${scripts})
  file(STRINGS ${PROJECT_SOURCE_DIR}/tests/${script} commands REGEX "^# RUN[:(]")
  if(commands)
    add_test(NAME ${script} COMMAND run_ir $<TARGET_FILE_DIR:braze_cli> tests/${script}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${script} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()

# The command line needs no name that the shared library hides.
add_executable(braze_on_shared)
target_link_libraries(braze_on_shared PRIVATE braze_commands braze_shared)
add_test(NAME command_line.shared COMMAND braze_on_shared run examples/scale_add_relu.ir --grad --verify
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(command_line.shared PROPERTIES ENVIRONMENT BRAZE_CACHE=off)

add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/layering.cmake)
