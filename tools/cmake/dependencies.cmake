# Finds the libraries, and sets CAIRN_HAVE_MPI, CAIRN_HAVE_CUDA, CAIRN_HAVE_S3 and CAIRN_HAVE_TESTS.

# Defines the target deps::<name> if the library is there. Not all of them ship a pkg-config file.
function(cairn_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(deps::${name} UNKNOWN IMPORTED)
    set_target_properties(deps::${name} PROPERTIES
                          IMPORTED_LOCATION ${${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

# Sets CAIRN_HAVE_<feature> from the option CAIRN_<feature> and whether `target` was found.
function(cairn_settle feature target advice)
  if(CAIRN_${feature} AND TARGET ${target})
    set(CAIRN_HAVE_${feature} ON PARENT_SCOPE)
  elseif(CAIRN_${feature} AND NOT CAIRN_${feature} STREQUAL AUTO)
    message(FATAL_ERROR "CAIRN_${feature} is on, but ${advice}")
  else()
    set(CAIRN_HAVE_${feature} OFF PARENT_SCOPE)
  endif()
endfunction()

# Debian chooses `mpicc` and `mpiexec` separately, and they may belong to different MPIs. Take
# MPICH where it stands beside another, and always the launcher that goes with the compiler.
function(cairn_choose_mpi)
  if(NOT MPI_C_COMPILER AND NOT MPI_HOME AND NOT DEFINED ENV{MPI_HOME}
     AND NOT MPI_EXECUTABLE_SUFFIX)
    find_program(first_mpicc mpicc NO_CACHE)
    if(EXISTS "${first_mpicc}.mpich")
      set(MPI_C_COMPILER ${first_mpicc}.mpich CACHE FILEPATH "MPI compiler for C")
    endif()
  endif()
  if(MPI_C_COMPILER)
    find_program(mpicc ${MPI_C_COMPILER} NO_CACHE)
    string(REGEX REPLACE "mpicc([^/]*)$" "mpiexec\\1" launcher "${mpicc}")
    if(EXISTS "${launcher}" AND NOT launcher STREQUAL mpicc)
      set(MPIEXEC_EXECUTABLE ${launcher} CACHE FILEPATH "Launcher for MPI programs")
    endif()
  endif()
endfunction()

find_package(Threads REQUIRED)
cairn_find_library(lmdb lmdb.h)
cairn_find_library(xxhash xxhash.h)
cairn_find_library(zstd zstd.h)
cairn_find_library(jansson jansson.h)
foreach(name lmdb xxhash zstd jansson)
  if(NOT TARGET deps::${name})
    message(FATAL_ERROR "Cairn needs ${name}. On Debian and Ubuntu:\n"
                        "  apt install liblmdb-dev libxxhash-dev libzstd-dev libjansson-dev")
  endif()
endforeach()

if(CAIRN_MPI)
  cairn_choose_mpi()
  find_package(MPI QUIET COMPONENTS C)
  if(NOT MPI_C_FOUND)
    set(mpi_target absent)
  else()
    set(mpi_target MPI::MPI_C)
  endif()
endif()
cairn_settle(MPI "${mpi_target}" "no MPI was found (Debian: libmpich-dev and mpich)")

if(CAIRN_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
cairn_settle(CUDA CUDA::cudart_static "no CUDA toolkit was found (set CUDAToolkit_ROOT)")

# Of libcurl only the header is needed, since the library is loaded at run time.
if(CAIRN_S3)
  cairn_find_library(expat expat.h)
  cairn_find_library(nettle nettle/sha2.h)
  cairn_find_library(deflate libdeflate.h) # For its CRC-32, which is many times faster than zlib's.
  find_path(curl_INCLUDE_DIR curl/curl.h)
  if(TARGET deps::expat AND TARGET deps::nettle AND TARGET deps::deflate AND curl_INCLUDE_DIR)
    add_library(deps::s3 INTERFACE IMPORTED)
    target_include_directories(deps::s3 INTERFACE ${curl_INCLUDE_DIR})
    target_link_libraries(deps::s3 INTERFACE deps::expat deps::nettle deps::deflate deps::jansson
                                             ${CMAKE_DL_LIBS})
  endif()
endif()
cairn_settle(S3 deps::s3 "a library was not found (Debian: libcurl4-openssl-dev, libexpat1-dev, \
nettle-dev and libdeflate-dev)")

if(CAIRN_TESTS)
  cairn_find_library(cmocka cmocka.h)
endif()
cairn_settle(TESTS deps::cmocka "cmocka was not found (Debian: libcmocka-dev)")
