redat_fuzz(greeting LIBRARIES redat_software RUNS 5000)
