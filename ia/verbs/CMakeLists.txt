# Only the headers: the libraries are loaded when an adapter opens.
pkg_check_modules(RDMA REQUIRED librdmacm libibverbs)
redat_transport(verbs adapter.cpp blocking.cpp cm_channel.cpp completions.cpp datagrams.cpp device.cpp dialer.cpp
  drivers.cpp fork_guard.cpp link.cpp link_ending.cpp link_transfer.cpp listener.cpp lookup.cpp memory.cpp objects.cpp
  ports.cpp queue_pair.cpp rdma_core.cpp shared_queue.cpp tuning.cpp)
target_include_directories(redat_verbs SYSTEM PUBLIC ${RDMA_INCLUDE_DIRS})
