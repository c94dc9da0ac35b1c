# An install is bin/, lib/ and include/ under one root. Its parts find each other by relative paths, so the
# root can be moved.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where the libraries go, relative to the prefix")
include(GNUInstallDirs)

file(RELATIVE_PATH REDAT_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH $ORIGIN/${REDAT_BIN_TO_LIB})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# RUNPATH rather than RPATH, so that LD_LIBRARY_PATH can still put another DAT library under the tools.
add_link_options(LINKER:--enable-new-dtags)
