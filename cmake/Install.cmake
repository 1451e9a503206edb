# What `cmake --install` and CPack deliver. No installed file holds the prefix, so the folder can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/braze)

# Libraries from outside the system's folders, such as a conda environment's, are still found once installed.
set_property(TARGET braze_shared PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)

install(DIRECTORY include/braze TYPE INCLUDE)
install(TARGETS braze_shared braze_static EXPORT braze INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT braze NAMESPACE braze:: FILE braze-targets.cmake DESTINATION ${package_folder})
if(TARGET braze_cli)
  set_property(TARGET braze_cli PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS braze_cli)
endif()

# What a program that links libbraze.a also needs, by name, and where this machine has it.
set(private_names fmt zip z)
set(private_folders)
get_target_property(is_fmt_imported fmt::fmt IMPORTED)
if(is_fmt_imported)
  get_target_property(fmt_library fmt::fmt LOCATION)
  get_filename_component(private_folders ${fmt_library} DIRECTORY)
endif()
foreach(path ${BRAZE_ZIP_LIBRARY} ${BRAZE_OPENMP_LIBRARIES})
  get_filename_component(folder ${path} DIRECTORY)
  list(APPEND private_folders ${folder})
  if(path MATCHES "/lib([^/.]+)[^/]*$")
    list(APPEND private_names ${CMAKE_MATCH_1})
  endif()
endforeach()
# A C or Fortran compiler does not add the C++ library by itself.
if("c++" IN_LIST CMAKE_CXX_IMPLICIT_LINK_LIBRARIES)
  set(system_names c++ m pthread ${CMAKE_DL_LIBS})
else()
  set(system_names stdc++ m pthread ${CMAKE_DL_LIBS})
endif()
list(REMOVE_ITEM private_names ${system_names})
list(REMOVE_DUPLICATES private_names)
list(REMOVE_DUPLICATES private_folders)

list(JOIN private_folders "\" \"" quoted_folders)
configure_file(cmake/braze-config.cmake.in package/braze-config.cmake @ONLY)
# Later releases keep source compatibility, so any version from the one asked for will do.
write_basic_package_version_file(package/braze-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/braze-config.cmake
              ${PROJECT_BINARY_DIR}/package/braze-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH includes_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_flags ${private_names} ${system_names})
list(TRANSFORM private_flags PREPEND -l)
set(folder_flags ${private_folders})
list(REMOVE_ITEM folder_flags ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
list(TRANSFORM folder_flags PREPEND -L)
string(JOIN " " private_flags ${folder_flags} ${private_flags})
configure_file(cmake/braze.pc.in package/braze.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/braze.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME braze-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build[^/]*|[.]git|[.][a-z_]*cache)/")
  include(CPack)
endif()
