braze_layer(braze_ir USES fmt::fmt)
target_link_libraries(braze_ir PRIVATE Eigen3::Eigen)
braze_compile_alone(graph/primitive.cpp)
