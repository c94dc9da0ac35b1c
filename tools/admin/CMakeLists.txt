# Reads the published state. It needs no gRPC.
add_library(redat_state_reader STATIC actions.cpp adapter_reader.cpp cells.cpp folder.cpp history_folder.cpp
  object_id.cpp)
target_link_libraries(redat_state_reader PUBLIC redat_runtime_folder PRIVATE tools_process)
redat_strict(redat_state_reader)

# The admin API's implementation, which datd and datctl share.
add_library(redat_admin STATIC diagnosis.cpp fabric_service.cpp first_failure.cpp folder_notices.cpp
  history_line.cpp history_reader.cpp messages.cpp queries.cpp selector.cpp server.cpp
  snapshot.cpp tls.cpp wait_graph.cpp waits.cpp watcher.cpp)
# What slows a job that moves.
target_sources(redat_admin PRIVATE kernel_counts.cpp motion.cpp shortfall.cpp slow_links.cpp slow_processes.cpp
  slowness.cpp wording.cpp)
find_package(OpenSSL 3 REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
target_link_libraries(redat_admin PUBLIC redat_proto redat_fabric redat_fabric_rdma_core redat_state_reader PRIVATE dat2_headers ${GRPC_REFLECTION})
target_link_libraries(redat_admin PUBLIC OpenSSL::SSL)
redat_strict(redat_admin)
