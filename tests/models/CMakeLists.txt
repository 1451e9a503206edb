braze_test_program(models_test braze_api)
add_dependencies(models_test gpusim gpusim_cublas)
target_compile_definitions(models_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures/")

# The tests use every device that is present, and the simulator is one if there is an NVRTC.
add_test(NAME models COMMAND models_test)
set_tests_properties(models PROPERTIES ENVIRONMENT
                     "BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>;BRAZE_CUBLAS=$<TARGET_FILE:gpusim_cublas>")
