# As a user's program: public headers, and the library that is installed.
braze_test_program(api_test braze::testing)
target_link_libraries(api_test PRIVATE Threads::Threads Eigen3::Eigen)
target_compile_definitions(api_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/models/fixtures/")
add_dependencies(api_test gpusim)
add_test(NAME api COMMAND api_test)
add_test(NAME api.without_llvm COMMAND api_test [without_llvm])
set_tests_properties(api.without_llvm PROPERTIES ENVIRONMENT BRAZE_LLVM=/nonexistent)
add_test(NAME api.simulator COMMAND api_test [gpu])
set_tests_properties(api.simulator PROPERTIES SKIP_RETURN_CODE 77
                     ENVIRONMENT BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>)

# The C++ in the manual, as a program.
set(pages README.md docs/api.md docs/architecture.md docs/passes.md docs/testing.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(OUTPUT snippets.cpp
                   COMMAND ${CMAKE_COMMAND} "-DPAGES=${pages}" -DOUTPUT=snippets.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/snippets.cmake
                   DEPENDS snippets.cmake ${pages} VERBATIM)
add_executable(snippets ${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp)
braze_configure(snippets)
target_compile_options(snippets PRIVATE -O0 -Wno-unused)
target_link_libraries(snippets PRIVATE braze::testing Eigen3::Eigen)
add_test(NAME api.snippets COMMAND snippets)
set_tests_properties(api.snippets PROPERTIES ENVIRONMENT BRAZE_CACHE=off FIXTURES_SETUP traced_graph)

# One of the snippets saves a traced function.
add_test(NAME api.command_line COMMAND braze_cli run scaled.ir --set scale=2.5 --grad --verify)
set_tests_properties(api.command_line PROPERTIES ENVIRONMENT BRAZE_CACHE=off FIXTURES_REQUIRED traced_graph)
