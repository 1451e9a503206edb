# Compiler settings, and the helpers that every folder's CMakeLists.txt uses.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # The hot loops are generated at run time, so -O3 would only lengthen the build.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(BRAZE_CCACHE ccache)
  if(BRAZE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${BRAZE_CCACHE})
  endif()
endif()

# The language level and warnings of every target. Contraction is off because the reference
# evaluator and the simulator must round exactly where their source says.
function(braze_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                         -Werror=switch -ffp-contract=off $<$<BOOL:${BRAZE_WERROR}>:-Werror>)
  # GCC reports this of any moved std::variant or std::optional.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-maybe-uninitialized>)
endfunction()

# Compiles the target's files a dozen at a time, folder by folder, since most of a file's time goes to the
# standard library's templates. So names in anonymous namespaces must differ within a folder.
function(braze_join_sources target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    list(LENGTH in_${group} earlier)
    list(APPEND in_${group} ${source})
    math(EXPR batch "${earlier} / 12")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group}_${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BRAZE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# For a file whose names would hide those of its neighbours, such as by a using-directive.
function(braze_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# For code that ends up in libbraze: only what is marked BRAZE_API is exported, and the linker drops the
# functions that none of that reaches.
function(braze_hide_symbols target)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
endfunction()

# A static library of every source file below the current folder.
function(braze_layer target)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${target} STATIC ${sources})
  braze_configure(${target})
  braze_hide_symbols(${target})
  braze_join_sources(${target})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                              $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PUBLIC ${ARG_USES})
endfunction()
