redat_transport(auto auto.cpp device_link.cpp loopback.cpp offload.cpp)
target_link_libraries(redat_auto PUBLIC redat_software redat_verbs)
