braze_test_program(device_tests braze_api)
target_sources(device_tests PRIVATE script.cpp random_program.cpp)
add_dependencies(device_tests gpusim gpusim_cublas)

# One program serves every back end. Run by hand, it uses all that are present.
function(device_test name tags)
  add_test(NAME ${name} COMMAND device_tests ${tags})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}")
endfunction()

device_test(device.cpu "*" BRAZE_TEST_DEVICE=cpu)
device_test(device.simulator "~[host]" BRAZE_TEST_DEVICE=cuda BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>
            BRAZE_CUBLAS=$<TARGET_FILE:gpusim_cublas>)
device_test(device.gpu "~[host]" BRAZE_TEST_DEVICE=cuda)
