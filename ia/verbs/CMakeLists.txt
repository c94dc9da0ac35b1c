# Only the headers: the libraries are loaded when an adapter opens.
pkg_check_modules(RDMA REQUIRED librdmacm libibverbs)
redat_transport(verbs
  adapter.cpp blocking.cpp completions.cpp datagrams.cpp device.cpp drivers.cpp fork_guard.cpp link.cpp
  link_ending.cpp link_transfer.cpp memory.cpp objects.cpp ports.cpp queue_pair.cpp rdma_core.cpp shared_queue.cpp
  tuning.cpp rdma_cm/channel.cpp rdma_cm/dialer.cpp rdma_cm/listener.cpp rdma_cm/lookup.cpp)
target_include_directories(redat_verbs SYSTEM PUBLIC ${RDMA_INCLUDE_DIRS})
