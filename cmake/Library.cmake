# libbraze.so and libbraze.a, both made of the layers' object files, and the targets that users link. Those
# carry the public headers and C++20, and nothing else of braze's build.

set(objects)
foreach(layer ir formats autodiff fuser codegen runtime api)
  list(APPEND objects $<TARGET_OBJECTS:braze_${layer}>)
endforeach()

set(libraries fmt::fmt ${BRAZE_ZIP_LIBRARY} ZLIB::ZLIB ${BRAZE_OPENMP_LIBRARIES} Threads::Threads ${CMAKE_DL_LIBS})
add_library(braze_shared SHARED ${objects})
add_library(braze_static STATIC ${objects})
foreach(target braze_shared braze_static)
  add_dependencies(${target} braze_api)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME braze LINKER_LANGUAGE CXX
                        EXCLUDE_FROM_ALL $<NOT:$<BOOL:${BRAZE_INSTALL}>>)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # The installed package finds these again, on the machine that uses it.
  target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${libraries}>")
  # A project of C or Fortran alone has no C++ compiler to ask for features.
  target_compile_features(${target} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
endforeach()

# Hidden visibility leaves the standard library's templates exported; the version script hides them too.
# nodelete: worker threads and compiled kernels outlive a dlclose.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(braze_shared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed
                    LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
set_target_properties(braze_shared PROPERTIES LINK_DEPENDS ${exports} VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

if(BRAZE_STATIC)
  set(chosen braze_static)
else()
  set(chosen braze_shared)
endif()
add_library(braze::braze ALIAS ${chosen})
# The test helpers need the internals, so they are part of the one library.
add_library(braze::testing ALIAS ${chosen})
