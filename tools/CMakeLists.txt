file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(braze_cli ${sources})
braze_configure(braze_cli)
braze_join_sources(braze_cli)
target_link_libraries(braze_cli PRIVATE braze_api CLI11::CLI11)
set_target_properties(braze_cli PROPERTIES OUTPUT_NAME braze RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11 takes three times as long to compile with optimisation, and runs once.
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS BRAZE_VERSION="${PROJECT_VERSION}")

add_subdirectory(bench)
add_subdirectory(ulp-sweep)
