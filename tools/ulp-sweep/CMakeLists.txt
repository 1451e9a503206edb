add_executable(ulp-sweep main.cpp)
braze_configure(ulp-sweep)
target_link_libraries(ulp-sweep PRIVATE braze_api)
set_target_properties(ulp-sweep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
