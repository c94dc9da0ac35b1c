# Queries to an InfiniBand subnet, for datctl and datd.
pkg_check_modules(IBMAD REQUIRED IMPORTED_TARGET GLOBAL libibmad libibumad)

add_library(redat_fabric STATIC address.cpp channel.cpp counters.cpp diagnosis.cpp local_port.cpp queries.cpp
  sa.cpp status.cpp)
target_include_directories(redat_fabric SYSTEM PUBLIC ${IBMAD_INCLUDE_DIRS})
redat_strict(redat_fabric)

# Apart, so that a test can put its own libibumad under the queries.
add_library(redat_fabric_rdma_core STATIC rdma_core.cpp)
target_include_directories(redat_fabric_rdma_core SYSTEM PRIVATE ${IBMAD_INCLUDE_DIRS})
target_link_libraries(redat_fabric_rdma_core PRIVATE ${CMAKE_DL_LIBS})
redat_strict(redat_fabric_rdma_core)
