set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND OR NOT MPIEXEC_EXECUTABLE)
  add_test(NAME example.mpi COMMAND sh -c "echo SKIPPED: there is no MPI && exit 77")
  set_tests_properties(example.mpi PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

add_executable(example_data_parallel data_parallel.cpp)
braze_configure(example_data_parallel)
set_target_properties(example_data_parallel PROPERTIES OUTPUT_NAME data_parallel)
target_link_libraries(example_data_parallel PRIVATE braze::braze MPI::MPI_CXX)

add_test(NAME example.mpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${MPIEXEC_EXECUTABLE}
                                  $<TARGET_FILE:example_data_parallel>)
set_tests_properties(example.mpi PROPERTIES PROCESSORS 2 TIMEOUT 300)
