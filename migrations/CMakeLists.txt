file(GLOB sources CONFIGURE_DEPENDS safetensors/*.c)

# Static, and without libcairn: a program links the shared library, and a fuzzer the static one.
add_library(cairn_safetensors STATIC ${sources})
target_include_directories(cairn_safetensors PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cairn_safetensors PUBLIC cairn_headers deps::jansson)

# The same code for the Python package, which loads it from beside libcairn.
add_library(cairn_export MODULE $<TARGET_OBJECTS:cairn_safetensors>)
target_link_libraries(cairn_export PRIVATE cairn deps::jansson)
target_link_options(cairn_export PRIVATE LINKER:-Bsymbolic)
set_target_properties(cairn_export PROPERTIES INSTALL_RPATH $ORIGIN)
