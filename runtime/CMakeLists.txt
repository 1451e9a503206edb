braze_layer(braze_runtime USES braze_codegen braze_autodiff)
target_link_libraries(braze_runtime PRIVATE Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(braze_runtime SYSTEM PRIVATE ${BRAZE_XXHASH_INCLUDE})

include(cpu/Settings.cmake)
include(cuda/Settings.cmake)

set(BRAZE_OPENMP_LIBRARIES ${OpenMP_CXX_LIBRARIES} PARENT_SCOPE)
