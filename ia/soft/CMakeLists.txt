redat_transport(soft soft.cpp)
target_link_libraries(redat_soft PUBLIC redat_emulation)
