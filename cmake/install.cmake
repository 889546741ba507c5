# `cmake --install`: the library, its headers, and what find_package and pkg-config need.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensorkem)
install(TARGETS tensorkem EXPORT tensorkem INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tensorkem TYPE INCLUDE)
install(EXPORT tensorkem NAMESPACE tensorkem:: FILE tensorkem-config.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(tensorkem-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensorkem-config-version.cmake DESTINATION ${package_folder})

# Relative to the file's own place, so that `--prefix` at install time, or a move, keeps it right.
file(RELATIVE_PATH headers_from_libraries
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tensorkem.pc.in tensorkem.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tensorkem.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
