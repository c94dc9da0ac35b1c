# Queries to an InfiniBand subnet, for datctl and datd.
pkg_check_modules(IBMAD REQUIRED IMPORTED_TARGET GLOBAL libibmad libibumad)

add_library(redat_fabric STATIC address.cpp channel.cpp counters.cpp diagnosis.cpp local_port.cpp queries.cpp
  sa.cpp status.cpp)
target_link_libraries(redat_fabric PUBLIC PkgConfig::IBMAD Threads::Threads)
redat_strict(redat_fabric)
