redat_fuzz(sealed LIBRARIES redat_emulation RUNS 3000)
