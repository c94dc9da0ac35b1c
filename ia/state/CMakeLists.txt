add_library(redat_state STATIC card_file.cpp control.cpp folder.cpp publisher.cpp table.cpp)
target_compile_definitions(redat_state PRIVATE REDAT_VERSION="${PROJECT_VERSION}")
redat_strict(redat_state)
