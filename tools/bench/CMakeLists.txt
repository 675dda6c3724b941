# The parts of the benchmarks that are written in C. tools/bench/run builds and drives them.

add_executable(bench_merge merge.c)
target_link_libraries(bench_merge PRIVATE cairn_static)
add_custom_target(benchmarks DEPENDS cairn bench_merge)

if(CAIRN_HAVE_MPI)
  add_executable(bench_peer peer.c)
  target_link_libraries(bench_peer PRIVATE cairn_mpi)
  add_dependencies(benchmarks bench_peer)
endif()
