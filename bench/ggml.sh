#!/bin/sh
# Compares snug's graphs with llama.cpp's, on the CPU device of the same ggml.
#
#     bench/ggml.sh LLAMA_CPP_SOURCES LLAMA_CPP_BIN_FOLDER MODEL.gguf... [flags of compare.py]
#
# llama.cpp must be built with shared libraries. The plug-in is built against those, in build-ggml.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
build="$root/build-ggml"

mkdir -p "$build/prefix"
ln -sfn "$(cd "$1/ggml/include" && pwd)" "$build/prefix/include"
ln -sfn "$(cd "$2" && pwd)" "$build/prefix/lib"
shift

cmake -S "$root" -B "$build" -DSNUG_GGML="$build/prefix" --log-level=WARNING >&2
cmake --build "$build" --target snug_ggml >&2

SNUG_GPU_PLUGIN="$build/snug-ggml.so" exec python3 "$root/bench/compare.py" --device ggml-cpu "$@"
