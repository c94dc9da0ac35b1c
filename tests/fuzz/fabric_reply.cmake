redat_fuzz(fabric_reply tests/tools/fabric/scripted_umad.cpp tools/fabric/address.cpp tools/fabric/channel.cpp
  tools/fabric/counters.cpp tools/fabric/local_port.cpp tools/fabric/sa.cpp tools/fabric/status.cpp
  LIBRARIES PkgConfig::IBMAD)
