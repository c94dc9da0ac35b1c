redat_fuzz(datrun_record tools/datrun/record.cpp)
