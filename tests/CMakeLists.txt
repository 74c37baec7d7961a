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

# A fuzz target runs under libFuzzer, or else replays the files that it is given.
add_library(fuzz_support OBJECT fuzz/fuzz.c)
target_include_directories(fuzz_support PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ../src)
if(SNUG_FUZZ)
  target_sources(fuzz_support PRIVATE fuzz/libfuzzer.c fuzz/mutator.c)
  target_compile_options(fuzz_support PRIVATE -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE fuzz/replay.c)

  # Never built: it tells clang-tidy how to read these two.
  add_library(fuzz_unbuilt OBJECT EXCLUDE_FROM_ALL fuzz/libfuzzer.c fuzz/mutator.c)
  target_include_directories(fuzz_unbuilt PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ../src)
endif()

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*/fuzz_*.c)
add_custom_target(fuzzers)
foreach(source ${fuzz_targets})
  snug_test_program(${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  add_dependencies(fuzzers ${name})
endforeach()

# The AVX-512 kernels again, over emulated instructions. Linked first, they replace the real ones.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT SNUG_SANITIZE)
  add_library(emulated_kernels OBJECT ../src/backend/cpu/kernels.c ${avx512_sources})
  target_include_directories(emulated_kernels SYSTEM PRIVATE emulation)
  target_include_directories(emulated_kernels PRIVATE ../src)
  target_compile_options(emulated_kernels PRIVATE -include immintrin.h -O1 -g0 -Wno-psabi)
  set_target_properties(emulated_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  add_executable(snug_emulated ../src/cli/main.c)
  target_link_libraries(snug_emulated PRIVATE emulated_kernels snug_cli)

  foreach(test test_kernels test_ops test_formats test_blocks test_latent test_experts)
    add_executable(${test}_emulated unit/backend/${test}.c)
    target_include_directories(${test}_emulated PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_definitions(${test}_emulated PRIVATE IS_EMULATED=1)
    target_link_libraries(${test}_emulated PRIVATE emulated_kernels snug_backend PkgConfig::cmocka)
    add_test(NAME ${test}_emulated COMMAND ${test}_emulated)
  endforeach()
endif()
