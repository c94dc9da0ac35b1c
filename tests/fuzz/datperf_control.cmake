redat_fuzz(datperf_control tools/datperf/message.cpp tools/datperf/plan.cpp)
