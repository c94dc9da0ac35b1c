add_library(redat_conf STATIC fields.cpp key_file.cpp load.cpp options.cpp parse.cpp)
redat_strict(redat_conf)
