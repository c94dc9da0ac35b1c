# Installs the libraries, the headers and the files that let other builds find them. Each program installs itself.
include(CMakePackageConfigHelpers)

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/redat)
set_target_properties(dat2 redat PROPERTIES INSTALL_RPATH "")
# The unversioned libdat2.so and libdat.so are part of the runtime, because MPI libraries dlopen those names.
install(TARGETS dat dat2 dat2_headers EXPORT redat LIBRARY COMPONENT runtime
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS redat LIBRARY COMPONENT runtime NAMELINK_SKIP)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/dat/include/ TYPE INCLUDE COMPONENT dev)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples TYPE DOC COMPONENT dev)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC COMPONENT tools)

install(EXPORT redat NAMESPACE redat:: FILE redat-config.cmake DESTINATION ${cmake_dir} COMPONENT dev)
write_basic_package_version_file(redat-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/redat-config-version.cmake DESTINATION ${cmake_dir} COMPONENT dev)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(libraries dat dat2)
set(apis 1.2 2.0)
foreach(library api IN ZIP_LISTS libraries apis)
  configure_file(library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT dev)
endforeach()

include(packages.cmake)
