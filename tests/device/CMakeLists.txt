# The same tests run on a simulated device and on a real one.
cairn_add_test(device_simulated SOURCES scenarios.c tensor.c simulated.c
               LIBRARIES test_support cairn_engine LABELS threads)
cairn_add_test(device_failures SOURCES failures.c tensor.c simulated.c
               LIBRARIES test_support cairn_engine LABELS threads)

cairn_add_test(device_staging SOURCES staging.c tensor.c simulated.c
               LIBRARIES test_support cairn_engine LABELS threads)

cairn_add_test(device_absent SOURCES absent.c LIBRARIES test_support cairn)
target_compile_definitions(test_device_absent PRIVATE WITH_CUDA=$<BOOL:${CAIRN_HAVE_CUDA}>)

if(CAIRN_HAVE_CUDA)
  # Like PyTorch, this program has a CUDA runtime of its own beside the library's.
  cairn_add_test(device_cuda SOURCES scenarios.c tensor.c cuda.c
                 LIBRARIES test_support cairn CUDA::cudart_static LABELS gpu plain)
  cairn_add_test(device_runtime SOURCES runtime.c cuda.c ${PROJECT_SOURCE_DIR}/store/device/cuda.c
                 ${PROJECT_SOURCE_DIR}/store/device/cuda_calls.c
                 LIBRARIES test_support cairn_static CUDA::cudart_static LABELS gpu plain)

  # A mock driver that is older than the toolkit. Being linked, it is the one that the library finds.
  add_library(mock_cuda_driver SHARED mock_driver.c)
  target_include_directories(mock_cuda_driver PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(mock_cuda_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(mock_cuda_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/mock)
  cairn_add_test(device_old_driver SOURCES old_driver.c
                 LIBRARIES test_support cairn mock_cuda_driver LABELS plain)
else()
  cairn_add_command_test(device_cuda COMMAND sh -c "echo 'skipped: built without CUDA' && exit 77"
                         LABELS gpu plain)
endif()
