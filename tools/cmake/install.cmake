# Installing and packaging. No installed file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cairn)
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# A library with its header, its CMake targets and its pkg-config file.
function(cairn_install_library target pc_name pc_requires)
  install(TARGETS ${target} EXPORT ${target}-targets)
  install(FILES api/include/${target}.h TYPE INCLUDE)
  install(EXPORT ${target}-targets NAMESPACE cairn:: DESTINATION ${package_folder})
  configure_file(tools/cmake/cairn.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

cairn_install_library(cairn cairn "")
if(CAIRN_HAVE_MPI)
  set_target_properties(cairn_mpi PROPERTIES EXPORT_NAME mpi)
  cairn_install_library(cairn_mpi cairn-mpi "cairn = ${PROJECT_VERSION}")
endif()

configure_file(tools/cmake/cairn-config.cmake.in cairn-config.cmake @ONLY)
write_basic_package_version_file(cairn-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/cairn-config.cmake
              ${PROJECT_BINARY_DIR}/cairn-config-version.cmake DESTINATION ${package_folder})

install(FILES README.md CHANGELOG.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC OPTIONAL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Cairn project")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "Ranks save tensors to their own disks, and any later job loads them, whatever its\n"
      "rank count or sharding. This package has the libraries, headers and commands.")
  string(JOIN "" CPACK_DEBIAN_PACKAGE_DESCRIPTION ${CPACK_DEBIAN_PACKAGE_DESCRIPTION})
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  include(CPack)
endif()
