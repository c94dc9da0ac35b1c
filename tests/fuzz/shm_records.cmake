redat_fuzz(shm_records LIBRARIES redat_shm RUNS 1500)
