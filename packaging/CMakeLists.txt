# Installs the libraries, the headers, the manual and the files that let other builds find them. Each program installs itself.
include(CMakePackageConfigHelpers)

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/redat)
set_target_properties(dat2 redat PROPERTIES INSTALL_RPATH "")
# The unversioned libdat2.so and libdat.so are part of the runtime, because MPI libraries dlopen those names.
install(TARGETS dat dat2 dat2_headers EXPORT redat LIBRARY COMPONENT runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS redat LIBRARY COMPONENT runtime NAMELINK_SKIP)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/dat/include/ TYPE INCLUDE COMPONENT dev)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples TYPE DOC COMPONENT dev)
# The manual goes with the runtime, which every other package needs.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC COMPONENT runtime)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC COMPONENT runtime)
install(FILES dat.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT runtime)
install(FILES redat.7 DESTINATION ${CMAKE_INSTALL_MANDIR}/man7 COMPONENT runtime)

install(EXPORT redat NAMESPACE redat:: FILE redat-config.cmake DESTINATION ${cmake_dir} COMPONENT dev)
# The API is DAT's, which a new major version of redat does not change.
write_basic_package_version_file(redat-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/redat-config-version.cmake DESTINATION ${cmake_dir} COMPONENT dev)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(libraries dat dat2)
set(apis 1.2 2.0)
foreach(library api IN ZIP_LISTS libraries apis)
  configure_file(library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT dev)
endforeach()

include(packages.cmake)
