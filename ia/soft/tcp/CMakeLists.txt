redat_transport(tcp transport.cpp congestion.cpp keepalive.cpp lingering.cpp link.cpp multipath.cpp output.cpp)
target_link_libraries(redat_tcp PUBLIC redat_software)
