cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(cairn 0.1 REQUIRED COMPONENTS ${COMPONENTS})

add_executable(alone consumer.c)
target_link_libraries(alone PRIVATE cairn::cairn)

if(COMPONENTS)
  add_executable(together consumer.c)
  target_compile_definitions(together PRIVATE WITH_MPI)
  target_link_libraries(together PRIVATE cairn::mpi)
endif()
