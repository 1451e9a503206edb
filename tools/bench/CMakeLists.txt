# The C++ halves of the benchmarks, as build/bench-NAME. They use braze as any program does.
foreach(program ceiling nvrtc runtime worker)
  add_executable(bench-${program} ${program}.cpp)
  braze_configure(bench-${program})
  target_link_libraries(bench-${program} PRIVATE braze::braze fmt::fmt Threads::Threads)
  set_target_properties(bench-${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
# A ceiling that depended on the type of build would flatter the kernels, which do not.
set_source_files_properties(ceiling.cpp PROPERTIES COMPILE_OPTIONS -O2)
# So would one with narrower vectors than theirs.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT CMAKE_CROSSCOMPILING)
  set_property(SOURCE ceiling.cpp APPEND PROPERTY COMPILE_OPTIONS -march=native)
endif()
