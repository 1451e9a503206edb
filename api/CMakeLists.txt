braze_layer(braze_api USES braze_runtime braze_formats)
target_link_libraries(braze_api PRIVATE Threads::Threads)
target_include_directories(braze_api SYSTEM PRIVATE ${BRAZE_XXHASH_INCLUDE} ${BRAZE_DLPACK_INCLUDE})
set_property(SOURCE c/boundary.cpp PROPERTY COMPILE_DEFINITIONS BRAZE_VERSION="${PROJECT_VERSION}")
