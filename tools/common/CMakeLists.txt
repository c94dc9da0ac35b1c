# The other files here are headers alone.
add_library(tools_process STATIC process.cpp)
redat_strict(tools_process)

add_library(tools_host_ranges STATIC host_ranges.cpp)
target_link_libraries(tools_host_ranges PRIVATE redat_conf)
redat_strict(tools_host_ranges)

add_library(tools_fast_paths STATIC fast_paths.cpp filter_probe.cpp)
target_link_libraries(tools_fast_paths PRIVATE redat_runtime_folder)
redat_strict(tools_fast_paths)

add_library(tools_dat STATIC dat_objects.cpp use_redat.cpp)
target_link_libraries(tools_dat PUBLIC dat2 PRIVATE redat_conf ${CMAKE_DL_LIBS})
redat_strict(tools_dat)
