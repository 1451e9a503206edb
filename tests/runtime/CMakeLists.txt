braze_test_program(runtime_tests braze_api)
target_sources(runtime_tests PRIVATE ../device/script.cpp)
add_dependencies(runtime_tests gpusim gpusim_cublas)

set(simulator BRAZE_TEST_DEVICE=cuda BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>
              BRAZE_CUBLAS=$<TARGET_FILE:gpusim_cublas>)
add_test(NAME runtime.cpu COMMAND runtime_tests ~[threads])
add_test(NAME runtime.simulator COMMAND runtime_tests ~[threads]~[host])
add_test(NAME runtime.threads.cpu COMMAND runtime_tests [threads])
add_test(NAME runtime.threads.simulator COMMAND runtime_tests [threads]~[host])
set_tests_properties(runtime.cpu runtime.threads.cpu PROPERTIES ENVIRONMENT BRAZE_TEST_DEVICE=cpu)
set_tests_properties(runtime.simulator runtime.threads.simulator PROPERTIES ENVIRONMENT "${simulator}"
                     SKIP_RETURN_CODE 77)
