add_executable(c_api_test c_api_test.c)
braze_configure(c_api_test)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(c_api_test PRIVATE -pedantic)
target_include_directories(c_api_test SYSTEM PRIVATE ${BRAZE_DLPACK_INCLUDE})
target_compile_definitions(c_api_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(c_api_test PRIVATE braze::braze)
add_dependencies(c_api_test gpusim)

add_test(NAME c_api COMMAND c_api_test)
add_test(NAME c_api.simulator COMMAND c_api_test gpu)
set_tests_properties(c_api.simulator PROPERTIES SKIP_RETURN_CODE 77
                     ENVIRONMENT BRAZE_CUDA_DRIVER=$<TARGET_FILE:gpusim>)

# Other hosts, where they are installed. They cannot load a library that was built with a sanitizer.
find_program(BRAZE_GFORTRAN gfortran)
if(PYTHON3 AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME c_api.ctypes COMMAND ${PYTHON3} ${CMAKE_CURRENT_SOURCE_DIR}/from_ctypes.py $<TARGET_FILE:braze_shared>)
endif()
if(BRAZE_GFORTRAN AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME c_api.fortran
           COMMAND sh -c [["$0" "$1" "$2" -Wl,-rpath,"$3" -o from_fortran && ./from_fortran]] ${BRAZE_GFORTRAN}
                   ${CMAKE_CURRENT_SOURCE_DIR}/from_fortran.f90 $<TARGET_FILE:braze_shared> $<TARGET_FILE_DIR:braze_shared>)
endif()

get_directory_property(tests TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT BRAZE_CACHE=off)
