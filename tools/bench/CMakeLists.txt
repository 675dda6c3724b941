# The parts of the benchmarks that are written in C. tools/bench/run builds and drives them.

add_executable(bench_merge merge.c)
target_link_libraries(bench_merge PRIVATE cairn_static)
add_executable(bench_slow_archive slow_archive.c)
target_link_libraries(bench_slow_archive PRIVATE cairn_static)
target_link_options(bench_slow_archive PRIVATE -Wl,--wrap=pwrite64)
add_executable(bench_history history.c)
target_link_libraries(bench_history PRIVATE cairn)
add_executable(bench_directories directories.c)
target_link_libraries(bench_directories PRIVATE cairn Threads::Threads)
add_custom_target(benchmarks DEPENDS cairn cairn_cli bench_directories bench_history bench_merge
                                     bench_slow_archive)

if(CAIRN_HAVE_MPI)
  add_executable(bench_peer peer.c)
  target_link_libraries(bench_peer PRIVATE cairn_mpi)
  add_dependencies(benchmarks bench_peer)
endif()
