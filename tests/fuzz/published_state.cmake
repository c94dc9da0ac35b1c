redat_fuzz(published_state tools/admin/adapter_reader.cpp tools/admin/object_id.cpp
  LIBRARIES redat_runtime_folder RUNS 5000)
