# Queries to an InfiniBand subnet, for datctl and datd.
pkg_check_modules(IBMAD REQUIRED IMPORTED_TARGET GLOBAL libibmad libibumad)

add_library(redat_fabric STATIC address.cpp channel.cpp counters.cpp diagnosis.cpp local_port.cpp queries.cpp
  rdma_core.cpp sa.cpp status.cpp)
target_include_directories(redat_fabric SYSTEM PUBLIC ${IBMAD_INCLUDE_DIRS})
target_link_libraries(redat_fabric PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
redat_strict(redat_fabric)
