cairn_add_test(migrations_draft SOURCES draft.c LIBRARIES cairn_safetensors test_support cairn)
target_link_options(test_migrations_draft PRIVATE
                    LINKER:--wrap=access,--wrap=fsync,--wrap=linkat,--wrap=renameat)
