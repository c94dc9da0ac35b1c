redat_fuzz(dat_conf conf/fields.cpp conf/parse.cpp)
