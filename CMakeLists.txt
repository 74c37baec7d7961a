cmake_minimum_required(VERSION 3.20)
project(snug VERSION 0.1.0 LANGUAGES C)

option(SNUG_TESTS "Build the unit tests and test drivers" OFF)
option(SNUG_WERROR "Treat warnings as errors" OFF)
option(SNUG_FUZZ "Link the targets in tests/fuzz to libFuzzer, which needs clang" OFF)
set(SNUG_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A compiler that fuses a * b + c in one loop and not in another would break bit-identity.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE SNUG_VERSION="${PROJECT_VERSION}")
if(SNUG_WERROR)
  add_compile_options(-Werror)
endif()
if(SNUG_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${SNUG_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SNUG_SANITIZE})
  add_compile_definitions(SNUG_SANITIZED)
endif()
if(SNUG_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_compile_definitions(SNUG_FUZZING)
  # Fuzzers run the reference kernels only, and these take minutes to instrument.
  file(GLOB_RECURSE kernel_sources src/backend/cpu/kernels_avx*.c)
  set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_FLAGS "-O0 -g0 -fno-sanitize=all")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library jansson libcurl libmicrohttpd libpcre2-8 libutf8proc hwloc nettle yaml-0.1 libzmq)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

# Each folder of src/ is a library that links only the layers below it.
function(snug_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$|/backend/ggml/|/ranks/mpi/")
  add_library(snug_${name} STATIC ${sources})
  target_include_directories(snug_${name} PUBLIC src)
  target_link_libraries(snug_${name} PUBLIC ${ARGN})
endfunction()

snug_layer(base PkgConfig::jansson Threads::Threads m)
snug_layer(checkpoint snug_base PkgConfig::libcurl PkgConfig::nettle)
snug_layer(backend ${CMAKE_DL_LIBS} snug_base)
snug_layer(model snug_backend snug_checkpoint PkgConfig::libpcre2-8)
snug_layer(text snug_base PkgConfig::libpcre2-8 PkgConfig::libutf8proc)
snug_layer(engine snug_model snug_text)
snug_layer(plan snug_engine PkgConfig::hwloc)
snug_layer(cluster snug_plan PkgConfig::nettle)
snug_layer(explain snug_plan PkgConfig::yaml-0.1)
snug_layer(server snug_cluster PkgConfig::libmicrohttpd PkgConfig::nettle)
snug_layer(cli snug_server snug_explain)

# ZeroMQ is not linked: see src/cluster/access/zeromq.h.
target_include_directories(snug_cluster SYSTEM PUBLIC ${libzmq_INCLUDEDIR})
set_source_files_properties(src/cluster/access/zeromq.c PROPERTIES COMPILE_DEFINITIONS
  "SNUG_ZEROMQ_FOLDER=\"${libzmq_LIBDIR}\";SNUG_ZEROMQ_FILE=\"$<IF:$<PLATFORM_ID:Darwin>,libzmq.5.dylib,libzmq.so.5>\"")

if(NOT SNUG_SANITIZE)
  target_compile_options(snug_backend PRIVATE -O3)
endif()

include(cmake/embed.cmake)
snug_embed(${PROJECT_SOURCE_DIR}/src/server/page/files ${PROJECT_BINARY_DIR}/page/page_files.inc)
target_include_directories(snug_server PRIVATE ${PROJECT_BINARY_DIR}/page)

# Only these files may use wider instructions; the CPU is asked before any of them runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB_RECURSE avx2_sources CONFIGURE_DEPENDS src/backend/cpu/*_avx2.c)
  set_source_files_properties(${avx2_sources} PROPERTIES
    COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  file(GLOB_RECURSE avx512_sources CONFIGURE_DEPENDS src/backend/cpu/*_avx512*.c)
  set_source_files_properties(${avx512_sources} PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512vl;-mavx512dq;-mavx512vnni;-mfma")
  set_property(SOURCE src/backend/cpu/kernels_avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  file(GLOB_RECURSE neon_dot_sources CONFIGURE_DEPENDS src/backend/cpu/*_neon_dot.c)
  set_source_files_properties(${neon_dot_sources} PROPERTIES
    COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
endif()

add_executable(snug src/cli/main.c)
target_link_libraries(snug PRIVATE snug_cli)

include(cmake/gpu.cmake)
include(cmake/mpi.cmake)

include(cmake/package.cmake)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(ceiling bench/ceiling.c)
  target_link_libraries(ceiling PRIVATE snug_backend)
endif()

add_executable(sampler_bench bench/sampler.c)
target_link_libraries(sampler_bench PRIVATE snug_engine)

add_executable(allocate_bench bench/allocate.c)
target_link_libraries(allocate_bench PRIVATE snug_cluster)

if(SNUG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
