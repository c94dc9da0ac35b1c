add_library(dat SHARED adapters.cpp attributes.cpp codes.cpp endpoints.cpp events.cpp listing.cpp memory.cpp transfers.cpp
  ../dat/common_calls.cpp)
redat_strict(dat)
redat_own_runtime(dat)
target_compile_definitions(dat PRIVATE REDAT_DISPATCH="dat12/dispatch.h")
target_link_libraries(dat PUBLIC dat2_headers PRIVATE dat2)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dat PROPERTIES VERSION 1.0.2 SOVERSION 1 CXX_VISIBILITY_PRESET default LINK_DEPENDS ${exports})
# RPATH rather than RUNPATH: only the libdat2.so.2 beside it will do, whatever LD_LIBRARY_PATH names.
target_link_options(dat PRIVATE LINKER:--version-script=${exports} LINKER:--disable-new-dtags)
# Each load of the C++ run-time allocates a reserve that it never frees.
target_link_options(dat PRIVATE LINKER:-z,nodelete)
# The loader reads 16 bytes of the path at once, and valgrind would report that of a shorter one.
set_target_properties(dat PROPERTIES INSTALL_RPATH $ORIGIN/./././././. BUILD_WITH_INSTALL_RPATH ON)
