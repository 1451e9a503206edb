# The command line is a user of the library. It links the static one, so that it starts fast and works alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(braze_commands OBJECT ${sources})
braze_configure(braze_commands)
braze_join_sources(braze_commands)
target_include_directories(braze_commands PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(braze_commands PUBLIC fmt::fmt Threads::Threads PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
# CLI11 takes three times as long to compile with optimisation, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS BRAZE_VERSION="${PROJECT_VERSION}")

add_executable(braze_cli)
target_link_libraries(braze_cli PRIVATE braze_commands braze_static)
set_target_properties(braze_cli PROPERTIES OUTPUT_NAME braze RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
