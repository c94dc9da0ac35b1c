redat_fuzz(pmi tools/pmi/line.cpp tools/datrun/pmi_session.cpp RUNS 8000)
