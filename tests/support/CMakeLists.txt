add_library(braze_sketch STATIC sketch.cpp random_sketch.cpp)
braze_configure(braze_sketch)
target_compile_options(braze_sketch PRIVATE -O1)
target_link_libraries(braze_sketch PUBLIC braze_api)

# It fails on purpose, so it stays out of build/tests, whose programs tools/gpu-check runs.
braze_test_program(verdict_test)
set_target_properties(verdict_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
