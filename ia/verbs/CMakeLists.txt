# Only the headers: the libraries are loaded when an adapter opens.
pkg_check_modules(RDMA REQUIRED librdmacm libibverbs)
redat_transport(verbs
  adapter.cpp completions.cpp datagrams.cpp device.cpp drivers.cpp fork_guard.cpp link.cpp link_ending.cpp
  link_transfer.cpp memory.cpp named_port.cpp objects.cpp ports.cpp queue_pair.cpp rdma_core.cpp shared_queue.cpp tuning.cpp
  rdma_cm/adapter.cpp rdma_cm/blocking.cpp rdma_cm/channel.cpp rdma_cm/dialer.cpp rdma_cm/link.cpp
  rdma_cm/listener.cpp rdma_cm/lookup.cpp
  stock/adapter.cpp stock/link.cpp stock/lookup.cpp stock/message.cpp stock/routes.cpp
  socket_cm/adapter.cpp socket_cm/call.cpp socket_cm/dialects.cpp
  datagram_cm/adapter.cpp datagram_cm/address.cpp datagram_cm/mailbox.cpp datagram_cm/switchboard.cpp)
target_include_directories(redat_verbs SYSTEM PUBLIC ${RDMA_INCLUDE_DIRS})
