redat_transport(tcp carrier.cpp keepalive.cpp link.cpp output.cpp)
target_link_libraries(redat_tcp PUBLIC redat_emulation)
