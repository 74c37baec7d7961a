# The build itself is in CMakeLists.txt. These targets also install what a fresh machine lacks.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTEST_FLAGS ?= -m "not slow"

DEFAULT_MODEL := Qwen/Qwen3-0.6B
FALLBACK_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
MAKEFLAGS += --no-print-directory

.PHONY: all gpu run test test-races test-gpu fuzz lint install uninstall deb clean

all:
	@scripts/setup build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS) --target snug manuals

# make gpu [GGML=DIR|conda-forge]
gpu:
	@prefix="$$(scripts/ggml "$(BUILD)" "$(GGML)")" && \
	$(MAKE) all CMAKE_FLAGS="$(CMAKE_FLAGS) '-DSNUG_GGML=$$prefix'"

# make run [MODEL=org/name] [ARGS="--port 8080"]
run: all
ifdef MODEL
	@exec $(BUILD)/snug serve "$(MODEL)" $(ARGS)
else
	@model=$(DEFAULT_MODEL); \
	$(BUILD)/snug plan $$model >/dev/null; \
	if [ $$? = 1 ]; then \
		echo "$$model cannot be downloaded, so serving $(FALLBACK_MODEL)" >&2; \
		model=$(FALLBACK_MODEL); \
	fi; \
	exec $(BUILD)/snug serve $$model $(ARGS)
endif

test:
	@scripts/setup build test
	@cmake -S . -B $(BUILD) --log-level=WARNING -DSNUG_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)
	@ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure
	@SNUG_BUILD="$(abspath $(BUILD))" .venv/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

# make test-races [RACE_TESTS="tests/integration/test_api_*.py"]
# Arithmetic is very slow there, so the default leaves out the tests with long prompts.
RACE_TESTS ?= $(patsubst %,tests/integration/test_%.py,http http_load http_waiting metrics \
	api_errors several_models) -k "not reader_that_stalls and not cache_can_lie and not pages_serve"

test-races:
	@scripts/setup build test
	@cmake -S . -B $(BUILD)-races --log-level=WARNING -DSNUG_TESTS=ON -DSNUG_SANITIZE=thread $(CMAKE_FLAGS)
	@cmake --build $(BUILD)-races --parallel $(JOBS) --target snug loading_server
	@SNUG_BUILD="$(abspath $(BUILD))-races" .venv/bin/pytest -q -n 2 --dist worksteal \
		-m "not slow and not measures_memory" $(RACE_TESTS)

# make test-gpu [DEVICE=CUDA0]. Without a device, on a software one.
test-gpu: gpu
	@scripts/setup test
	@SNUG_BUILD="$(abspath $(BUILD))" SNUG_TEST_DEVICE="$(DEVICE)" \
	$(if $(DEVICE),,scripts/lavapipe "$(BUILD)") \
	.venv/bin/pytest -q -n 2 --dist worksteal tests/integration/test_gpu*.py

# make fuzz [TARGETS="gguf logs"] [SECONDS=600]
fuzz:
	@scripts/setup build test fuzz
	@cmake -S . -B $(BUILD)-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang -DSNUG_TESTS=ON \
		-DSNUG_FUZZ=ON -DSNUG_SANITIZE=address,undefined $(CMAKE_FLAGS)
	@cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzzers
	@.venv/bin/python tests/fuzz/run.py $(TARGETS) --build $(BUILD)-fuzz \
		--state $(BUILD)-fuzz/state --seconds $(or $(SECONDS),600) --jobs $(JOBS)

# Tests build the stand-ins against others' headers, and the plug-in needs ggml's.
UNBUILT = -not -path '*/stand_ins/*' $(if $(wildcard $(BUILD)/snug-ggml.so),,-not -path '*/ggml/*')

lint:
	@scripts/setup build test lint
	@cmake -S . -B $(BUILD) --log-level=WARNING -DSNUG_TESTS=ON $(CMAKE_FLAGS)
	find src tests bench packaging -name '*.[ch]' | xargs clang-format --dry-run -Werror
	find src tests bench packaging -name '*.c' $(UNBUILT) | xargs -n 4 -P $(JOBS) clang-tidy --quiet -p $(BUILD)
	.venv/bin/python tools/check_layers.py
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# make install [PREFIX=DIR] [DESTDIR=DIR]
install: all
	@cmake --install $(BUILD) --prefix "$(PREFIX)"

uninstall:
	@test -f $(BUILD)/install_manifest.txt || { echo "make install has not been run here" >&2; exit 1; }
	@tr '\n' '\0' <$(BUILD)/install_manifest.txt | xargs -0 -I {} rm -fv "$(DESTDIR){}"

deb:
	@scripts/setup build package
	@$(MAKE) all
	@cd $(BUILD) && cpack

clean:
	rm -rf $(BUILD)
