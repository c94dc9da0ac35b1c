redat_fuzz(udp_datagram LIBRARIES redat_emulation RUNS 500)
