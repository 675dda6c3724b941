# The pure functions of store/model/, each against a plain loop or a case worked out by hand.

foreach(name box tiling merge rules lineage retention placement)
  cairn_add_test(model_${name} SOURCES ${name}.c LIBRARIES test_support cairn_static)
endforeach()
