add_library(redat_emulation STATIC adapter.cpp authentication.cpp datagram_keys.cpp datagrams.cpp framed_link.cpp handshake.cpp
  keys.cpp listener.cpp placement.cpp protocol_input.cpp protocol_output.cpp scope.cpp socket_link.cpp stream.cpp)
target_link_libraries(redat_emulation PUBLIC redat_ia redat_runtime_folder redat_tls)
redat_strict(redat_emulation)
