redat_fuzz(sealed LIBRARIES redat_software RUNS 3000)
