if(CAIRN_HAVE_MPI)
  add_executable(train train.c model.c)
  target_link_libraries(train PRIVATE cairn::mpi m)
endif()
