# The programs behind `./dev compare`. They are not installed, so a build without tests leaves them out.
if(NOT BUILD_TESTING)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

add_executable(compare-floor floor.cpp)
target_link_libraries(compare-floor PRIVATE tools_process)
redat_strict(compare-floor)

foreach(program calls loops overlap patterns)
  add_executable(compare-${program} ${program}.cpp)
  target_link_libraries(compare-${program} PRIVATE tools_dat tools_process)
  redat_strict(compare-${program})
endforeach()
set_target_properties(compare-calls PROPERTIES ENABLE_EXPORTS ON)

# UCX's interface is stable, so this also runs on a newer library than it was built with.
pkg_check_modules(UCX QUIET IMPORTED_TARGET ucx)
if(UCX_FOUND)
  add_executable(compare-ucx-loops ucx_loops.cpp)
  target_link_libraries(compare-ucx-loops PRIVATE tools_process PkgConfig::UCX)
  redat_strict(compare-ucx-loops)
endif()
