# Before glibc 2.34, threads are a library of their own.
link_libraries(Threads::Threads)
redat_add_folders()
