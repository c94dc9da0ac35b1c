redat_fuzz(greeting LIBRARIES redat_emulation RUNS 5000)
