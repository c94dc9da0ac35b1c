# The tools link this part too.
add_library(redat_runtime_folder STATIC folder.cpp job.cpp)
target_link_libraries(redat_runtime_folder PUBLIC redat_system)
redat_strict(redat_runtime_folder)

add_library(redat_state STATIC card_file.cpp control.cpp publisher.cpp table.cpp)
target_link_libraries(redat_state PUBLIC redat_runtime_folder)
target_compile_definitions(redat_state PRIVATE REDAT_VERSION="${PROJECT_VERSION}")
redat_strict(redat_state)
