# datrun_test(NAME FILE [LAUNCHER WORD...] [CASES CLASS...] [PROPERTIES NAME VALUE...])
function(datrun_test name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCHER;CASES;PROPERTIES")
  add_test(NAME datrun.${name} COMMAND ${arg_LAUNCHER} ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${arg_CASES})
  set_tests_properties(datrun.${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77
    ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${arg_PROPERTIES})
endfunction()

add_executable(tree_peer tree_peer.cpp)
target_link_libraries(tree_peer PRIVATE tools_dat)
add_executable(confine confine.cpp)
target_link_libraries(confine PRIVATE seccomp)
add_executable(self_sandboxing self_sandboxing.cpp)
target_link_libraries(self_sandboxing PRIVATE seccomp tools_dat Threads::Threads)
add_executable(filter_counter_test filter_counter_test.cpp)
target_link_libraries(filter_counter_test PRIVATE redat_system seccomp GTest::gtest_main)

add_test(NAME datrun.filter_counter COMMAND filter_counter_test)
set_tests_properties(datrun.filter_counter PROPERTIES TIMEOUT 60)
datrun_test(launch launch_test.py)
datrun_test(pmi pmi_test.py)
datrun_test(secrets secrets_test.py LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
datrun_test(mesh mesh_test.py CASES Mesh)
datrun_test(mpich mesh_test.py CASES Mpich)
datrun_test(tree tree_test.py LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
datrun_test(pairs pairs_test.py LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
datrun_test(start start_test.py LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
datrun_test(fast_paths fast_paths_test.py CASES Filters Ptracers LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/netns-pair)
datrun_test(yama fast_paths_test.py CASES Yama LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/rxe-guest --guest
  PROPERTIES LABELS second_guest)
datrun_test(verbs mesh_test.py CASES Verbs LAUNCHER ${PROJECT_SOURCE_DIR}/scripts/rxe-guest PROPERTIES LABELS guest)

# The tests compile this with mpicc.mpich. The target is never built: it gives clang-tidy and editors the flags.
pkg_check_modules(MPICH QUIET mpich)
add_library(allreduce OBJECT EXCLUDE_FROM_ALL allreduce.c)
target_include_directories(allreduce SYSTEM PRIVATE ${MPICH_INCLUDE_DIRS})
