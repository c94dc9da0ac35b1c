add_library(redat_cm STATIC attempt.cpp connection.cpp datagram_peers.cpp port_claim.cpp service_point.cpp)
target_link_libraries(redat_cm PUBLIC redat_ia redat_state)
redat_strict(redat_cm)
