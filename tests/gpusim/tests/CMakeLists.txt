braze_test_program(gpusim_tests gpusim gpusim_cublas fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(gpusim_tests PRIVATE NVRTC_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
# An RPATH, unlike a RUNPATH, wins over a real driver or cuBLAS in LD_LIBRARY_PATH.
target_link_options(gpusim_tests PRIVATE LINKER:--disable-new-dtags)

add_test(NAME gpusim COMMAND gpusim_tests "~[nvrtc]~[.]")
add_test(NAME gpusim_nvrtc COMMAND gpusim_tests "[nvrtc]")
set_tests_properties(gpusim_nvrtc PROPERTIES SKIP_RETURN_CODE 77)
