# What the software transports share.
add_library(redat_software STATIC adapter.cpp
  memory/memory_keys.cpp memory/placement.cpp protocol/framed_link.cpp
  protocol/protocol_input.cpp protocol/protocol_output.cpp setup/authentication.cpp setup/device_offer.cpp setup/handshake.cpp
  setup/listener.cpp setup/socket_link.cpp setup/stream.cpp udp/datagram_keys.cpp udp/datagrams.cpp)
target_link_libraries(redat_software PUBLIC redat_ia redat_runtime_folder redat_tls)
redat_strict(redat_software)

redat_transport(soft soft.cpp)
target_link_libraries(redat_soft PUBLIC redat_software)

redat_add_folders()
