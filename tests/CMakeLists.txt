pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# A program in unit/LAYER/ or drivers/LAYER/ links that layer and those below it.
function(snug_test_program source)
  get_filename_component(name ${source} NAME_WE)
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(layer ${folder} NAME)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
  target_link_libraries(${name} PRIVATE snug_${layer} PkgConfig::cmocka)
  set(name ${name} PARENT_SCOPE)
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source ${unit_tests})
  snug_test_program(${source})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endforeach()

# Drivers expose one layer on standard input and output, so that Python can hold it to a reference.
file(GLOB drivers CONFIGURE_DEPENDS drivers/*/*.c)
foreach(source ${drivers})
  snug_test_program(${source})
endforeach()
