braze_test_program(cuda_tests braze_sketch ${CMAKE_DL_LIBS})
target_sources(cuda_tests PRIVATE simulator.cpp)
target_include_directories(cuda_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_property(SOURCE counters_test.cpp PROPERTY COMPILE_DEFINITIONS
             BRAZE_WORKLOADS="${PROJECT_SOURCE_DIR}/tools/bench/workloads")
add_dependencies(cuda_tests gpusim gpusim_cublas)

add_library(nvrtc_without_builtins SHARED nvrtc_without_builtins.cpp)
braze_configure(nvrtc_without_builtins)
target_compile_options(nvrtc_without_builtins PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
# It also stands in for an NVRTC 12 on the loader's path.
set_target_properties(nvrtc_without_builtins PROPERTIES OUTPUT_NAME nvrtc SOVERSION 12
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cuda-12)
add_dependencies(cuda_tests nvrtc_without_builtins gpusim_cublas_lt)
target_compile_definitions(cuda_tests PRIVATE BRAZE_NVRTC_12_STAND_IN="$<TARGET_FILE:nvrtc_without_builtins>"
                           BRAZE_CUBLAS_STAND_IN="$<TARGET_FILE:gpusim_cublas>"
                           BRAZE_CUBLAS_LT_STAND_IN="$<TARGET_FILE:gpusim_cublas_lt>")

# Runs the cases with `tag` on the simulator, with further settings of the environment.
function(cuda_test tag)
  add_test(NAME cuda.${tag} COMMAND cuda_tests [${tag}])
  set_tests_properties(cuda.${tag} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                       "BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>;${ARGN}")
endfunction()

cuda_test(abi)
cuda_test(printer)
cuda_test(ops)
cuda_test(schedules)
cuda_test(runtime)
cuda_test(capture)
cuda_test(guest)
cuda_test(counters)
cuda_test(pairs)
# Older architectures lack some of the instructions on pairs.
foreach(capability 75 80)
  add_test(NAME cuda.pairs_sm_${capability} COMMAND cuda_tests [pairs])
  set_tests_properties(cuda.pairs_sm_${capability} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                       "BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>;GPUSIM_CAPABILITY=${capability};BRAZE_TEST_SEEDS=1")
endforeach()

# Libraries are opened once in a process, so each of these needs one of its own.
cuda_test(no_driver BRAZE_CUDA_DRIVER=/absent/libcuda.so.1)
cuda_test(exit_order)
cuda_test(reset)
cuda_test(reset_at_exit)
foreach(tag loaded_libraries loaded_companion lone_companion)
  cuda_test(${tag} BRAZE_NVRTC= BRAZE_CUBLAS=)
endforeach()
set(cuda_12 BRAZE_NVRTC= BRAZE_CUBLAS= LD_LIBRARY_PATH=$<TARGET_FILE_DIR:nvrtc_without_builtins>)
cuda_test(old_driver ${cuda_12} GPUSIM_DRIVER_VERSION=12040)
cuda_test(old_gpu ${cuda_12} GPUSIM_CAPABILITY=70)
cuda_test(injection BRAZE_CUBLAS=$<TARGET_FILE:gpusim_cublas>)
# The toolkit's stub exports what a real driver does, so it also shows that every symbol exists.
if(EXISTS ${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so)
  cuda_test(stub_driver BRAZE_CUDA_DRIVER=${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so)
else()
  cuda_test(stub_driver)
endif()
cuda_test(no_gpu GPUSIM_DEVICES=0)
cuda_test(no_toolkit BRAZE_NVRTC=/absent/libnvrtc.so BRAZE_CUBLAS=/absent/libcublas.so)
cuda_test(no_builtins BRAZE_NVRTC=$<TARGET_FILE:nvrtc_without_builtins>)

# Python cannot load a driver that was built with a sanitizer.
if(PYTHON3 AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME cuda.machine_code COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/machine_code_test.py ${PROJECT_BINARY_DIR})
  set_tests_properties(cuda.machine_code PROPERTIES SKIP_RETURN_CODE 77)
  add_test(NAME cuda.sanitizer_stage COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/sanitizer_stage_test.py ${PROJECT_BINARY_DIR})
  set_tests_properties(cuda.sanitizer_stage PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>)
endif()
