redat_fuzz(published_state ia/state/folder.cpp tools/admin/adapter_reader.cpp tools/admin/object_id.cpp RUNS 5000)
