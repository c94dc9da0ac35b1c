pkg_check_modules(RDMA REQUIRED IMPORTED_TARGET GLOBAL librdmacm libibverbs)
redat_transport(verbs adapter.cpp blocking.cpp cm_channel.cpp completions.cpp datagrams.cpp device.cpp dialer.cpp
  drivers.cpp link.cpp link_ending.cpp link_transfer.cpp listener.cpp lookup.cpp memory.cpp objects.cpp ports.cpp
  queue_pair.cpp shared_queue.cpp tuning.cpp)
target_link_libraries(redat_verbs PUBLIC PkgConfig::RDMA)
