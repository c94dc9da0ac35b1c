redat_transport(shm transport.cpp copier.cpp cross_memory.cpp link.cpp mapping.cpp sentinel.cpp)
target_link_libraries(redat_shm PUBLIC redat_software)
