add_library(redat_conf STATIC fields.cpp load.cpp parse.cpp)
redat_strict(redat_conf)
