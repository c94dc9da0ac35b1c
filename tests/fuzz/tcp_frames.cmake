redat_fuzz(tcp_frames LIBRARIES redat_tcp RUNS 1500)
