redat_fuzz(socket_cm LIBRARIES redat_verbs)
