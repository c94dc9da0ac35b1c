redat_fuzz(key_file LIBRARIES redat_conf)
