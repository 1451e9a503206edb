braze_layer(braze_formats USES braze_ir)
target_link_libraries(braze_formats PRIVATE nlohmann_json::nlohmann_json ${BRAZE_ZIP_LIBRARY} ZLIB::ZLIB)
target_include_directories(braze_formats SYSTEM PRIVATE ${BRAZE_XXHASH_INCLUDE} ${BRAZE_ZIP_INCLUDE})
