redat_fuzz(datagram_cm LIBRARIES redat_verbs)
