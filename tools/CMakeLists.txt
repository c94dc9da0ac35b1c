redat_add_folders()
