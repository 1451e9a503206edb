# A test's exit status alone is its verdict, with SKIP_RETURN_CODE 77 where it may be skipped. CTest's patterns for
# the output are not used, since they override a failing status.

find_package(Catch2 REQUIRED)
find_program(PYTHON3 python3)

add_library(braze_catch STATIC support/catch_main.cpp)
braze_configure(braze_catch)
target_sources(braze_catch INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/support/no_disk_cache.cpp)
target_compile_options(braze_catch PRIVATE -O0)
target_include_directories(braze_catch PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(braze_catch PUBLIC Catch2::Catch2)

# A Catch2 program of every *_test.cpp in the current folder, linked with the libraries named.
# Test code is not optimised: it halves the build, and the time is spent in the libraries.
function(braze_test_program target)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${target} ${sources})
  braze_configure(${target})
  braze_join_sources(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE braze_catch ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder ${folder} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
