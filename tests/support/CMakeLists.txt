add_library(braze_sketch STATIC sketch.cpp random_sketch.cpp)
braze_configure(braze_sketch)
target_compile_options(braze_sketch PRIVATE -O1)
target_link_libraries(braze_sketch PUBLIC braze_api)
