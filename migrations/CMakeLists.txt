# Static, and without libcairn: a program links the shared library, and a fuzzer the static one.
add_library(cairn_safetensors STATIC
            safetensors/draft.c
            safetensors/export.c
            safetensors/failure.c
            safetensors/header.c
            safetensors/import.c
            safetensors/index.c
            safetensors/json_reader.c
            safetensors/selection.c
            safetensors/source.c
            safetensors/text.c
            safetensors/writer.c)
target_include_directories(cairn_safetensors PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cairn_safetensors PUBLIC cairn_headers deps::jansson)
