# The other files here are headers alone.
add_library(tools_process STATIC process.cpp)
redat_strict(tools_process)

add_library(tools_dat STATIC dat_objects.cpp use_redat.cpp)
target_link_libraries(tools_dat PUBLIC dat2 PRIVATE redat_conf ${CMAKE_DL_LIBS})
redat_strict(tools_dat)
