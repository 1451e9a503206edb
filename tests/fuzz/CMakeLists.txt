# One program for each reader. tools/fuzz builds them with libFuzzer; in any other build they are tests that
# replay their seeds, among which are the inputs that once found a fault.

add_library(fuzz_driver OBJECT target.cpp)
add_library(fuzz_zip_mutator OBJECT zip_mutator.cpp)
target_include_directories(fuzz_zip_mutator SYSTEM PRIVATE ${BRAZE_ZIP_INCLUDE})
target_link_libraries(fuzz_driver PUBLIC braze_formats)
braze_configure(fuzz_driver)
braze_configure(fuzz_zip_mutator)
if(NOT BRAZE_FUZZ)
  target_sources(fuzz_driver PRIVATE replay.cpp)
endif()

add_custom_target(fuzzers)
foreach(reader text safetensors npy saved_graph archive)
  add_executable(fuzz_${reader} ${reader}.cpp)
  braze_configure(fuzz_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE fuzz_driver $<$<BOOL:${BRAZE_FUZZ}>:-fsanitize=fuzzer>)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
target_include_directories(fuzz_saved_graph SYSTEM PRIVATE ${BRAZE_XXHASH_INCLUDE})
if(BRAZE_FUZZ)
  target_link_libraries(fuzz_archive PRIVATE fuzz_zip_mutator ${BRAZE_ZIP_LIBRARY})
endif()

# The seeds of a target are the repository's files with its suffix.
function(fuzz_seeds suffix reader)
  file(GLOB_RECURSE seeds CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/*.${suffix}
       ${PROJECT_SOURCE_DIR}/examples/*.${suffix} ${PROJECT_SOURCE_DIR}/tools/*.${suffix})
  if(NOT BRAZE_FUZZ)
    add_test(NAME fuzz.${suffix} COMMAND fuzz_${reader} ${seeds})
  endif()
endfunction()

fuzz_seeds(ir text)
fuzz_seeds(safetensors safetensors)
fuzz_seeds(npy npy)
fuzz_seeds(braze saved_graph)
fuzz_seeds(pt archive)
fuzz_seeds(pt2 archive)
