# libcairn and libcairn_mpi, and static forms of both for the tests.

add_library(cairn_headers INTERFACE)
target_include_directories(cairn_headers INTERFACE ${PROJECT_SOURCE_DIR}/api/include)

# What code inside the engine compiles and links with.
add_library(cairn_internal INTERFACE)
target_include_directories(cairn_internal INTERFACE ${PROJECT_SOURCE_DIR}/store
                                                    ${xxhash_INCLUDE_DIR})
target_link_libraries(cairn_internal INTERFACE cairn_headers deps::lmdb deps::zstd
                                               Threads::Threads m)

# Everything but an implementation of device/runtime.h.
file(GLOB engine_sources CONFIGURE_DEPENDS store/*/*.c api/*.c)
list(FILTER engine_sources EXCLUDE REGEX "/store/device/(cuda|cuda_calls|none)\\.c$")
if(CAIRN_HAVE_S3)
  list(FILTER engine_sources EXCLUDE REGEX "/store/volume/no_bucket\\.c$")
  target_link_libraries(cairn_internal INTERFACE deps::s3)
else()
  list(FILTER engine_sources EXCLUDE REGEX "/store/(s3/|volume/bucket)[^/]*$")
endif()
add_library(cairn_engine OBJECT ${engine_sources})
target_link_libraries(cairn_engine PUBLIC cairn_internal)
set_target_properties(cairn_engine PROPERTIES C_VISIBILITY_PRESET hidden)

# The kernels touch every byte. Their plain loops need -O3 to be vectorised, and their forms for
# AVX2 and AVX-512 are called only where base/cpu.h finds those.
set_source_files_properties(store/kernels/codec.c store/kernels/cast.c store/kernels/delta.c
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:RelWithDebInfo>:-O3>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER engine_sources INCLUDE REGEX "_avx2\\.c$")
  set_source_files_properties(${engine_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(store/base/hash_avx512.c PROPERTIES COMPILE_OPTIONS -mavx512f)
endif()

function(cairn_add_shared_library name)
  set(exports ${PROJECT_SOURCE_DIR}/tools/cmake/exports.map)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden LINK_DEPENDS ${exports}
                                           INSTALL_RPATH $ORIGIN)
  # A wheel cannot hold the symbolic links that go with a version.
  if(NOT SKBUILD)
    set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  endif()
endfunction()

if(CAIRN_HAVE_CUDA)
  cairn_add_shared_library(cairn store/device/cuda.c store/device/cuda_calls.c)
  target_link_libraries(cairn PRIVATE CUDA::cudart_static)
else()
  cairn_add_shared_library(cairn store/device/none.c)
endif()
target_link_libraries(cairn PRIVATE cairn_engine)
add_library(cairn::cairn ALIAS cairn)

# Linking this, a test reaches internal functions and can wrap the calls that the engine makes.
add_library(cairn_static STATIC EXCLUDE_FROM_ALL store/device/none.c)
target_link_libraries(cairn_static PRIVATE cairn_engine PUBLIC cairn_internal)

if(CAIRN_HAVE_MPI)
  file(GLOB mpi_sources CONFIGURE_DEPENDS api/mpi/*.c)
  cairn_add_shared_library(cairn_mpi ${mpi_sources})
  target_link_libraries(cairn_mpi PUBLIC cairn MPI::MPI_C)
  add_library(cairn::mpi ALIAS cairn_mpi)

  add_library(cairn_mpi_static STATIC EXCLUDE_FROM_ALL ${mpi_sources})
  target_link_libraries(cairn_mpi_static PUBLIC cairn_static MPI::MPI_C)
endif()
