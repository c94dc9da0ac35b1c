add_library(tools_pmi STATIC client.cpp line.cpp)
redat_strict(tools_pmi)
