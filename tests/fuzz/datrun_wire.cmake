redat_fuzz(datrun_wire tools/datrun/wire.cpp)
