redat_fuzz(udp_datagram LIBRARIES redat_software RUNS 500)
