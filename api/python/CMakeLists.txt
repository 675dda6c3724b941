# What the wheel carries beside the Python sources: the libraries, and the program behind `cairn`.
set_target_properties(cairn_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS cairn cairn_export cairn_cli
        LIBRARY DESTINATION cairn/lib RUNTIME DESTINATION cairn/bin)
