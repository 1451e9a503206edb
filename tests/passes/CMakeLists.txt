braze_test_program(passes_test braze_api)
target_sources(passes_test PRIVATE running.cpp)
target_compile_definitions(passes_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
add_test(NAME passes COMMAND passes_test)
