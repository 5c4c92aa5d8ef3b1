# The front door; CMake does the building. Set these on the command line: make run PORT=9000
MODEL := HuggingFaceTB/SmolLM2-1.7B-Instruct
PORT := 8080
ARGS :=
BUILD := build
PREFIX := /usr/local
CMAKE_ARGS :=
CTEST_ARGS :=
PYTEST_ARGS :=
TEST_JOBS := 2
FUZZ_ARGS :=
SOAK_ARGS :=

# The default model is published in 16 bits. A model that the user names is served as it is.
QUANT := $(if $(filter file,$(origin MODEL)),--quant Q8_0)

VENV := .venv
C_FILES = $(shell find $(wildcard include src tests bench examples packaging) -name '*.[ch]' -o -name '*.cu' \
            -o -name '*.cuh')
TYPED_PYTHON = $(shell find $(wildcard tests bench examples scripts) -name '*.py' \
                 ! -name 'test_*.py' ! -name conftest.py)
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja $(CMAKE_ARGS)
CONFIGURE_CHECKER = cmake -S tests/kernels -G Ninja -DCMAKE_C_COMPILER=clang
CONFIGURE_SIMDE = $(CONFIGURE_CHECKER) -B $(BUILD)-simde
CONFIGURE_ARM = $(CONFIGURE_CHECKER) -B $(BUILD)-arm -DCMAKE_SYSTEM_NAME=Linux \
                -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu
# How far the analyser follows each function. Its own default, 225000, takes three times as long.
TIDY_NODES := 30000
TIDY = clang-tidy --quiet $(addprefix --extra-arg=,-fno-caret-diagnostics \
         -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES))

.PHONY: all run install package test test-emulated check-gpu fuzz soak lint format clean
.NOTPARALLEL:

all:
	@scripts/packages check build
	@test -f $(BUILD)/build.ninja -a -z "$(CMAKE_ARGS)" || $(CONFIGURE)
	cmake --build $(BUILD) --target brisk brisk_shared descriptions

run:
	@scripts/packages install build
	@$(MAKE) --no-print-directory all
	exec $(BUILD)/brisk serve "$(patsubst ~/%,$(HOME)/%,$(MODEL))" --port $(PORT) $(QUANT) $(ARGS)

# DESTDIR is obeyed too.
install: all
	cmake --install $(BUILD) --prefix "$(abspath $(PREFIX))"
	@test -n "$(DESTDIR)" -o "$$(id -u)" != 0 || ldconfig

package:
	@scripts/packages install build package
	@$(MAKE) --no-print-directory all
	cd $(BUILD) && cpack

test:
	@scripts/packages install build test
	$(CONFIGURE) -DBRISK_TESTS=ON
	$(MAKE) --no-print-directory -s $(VENV)/requirements.txt & \
	  cmake --build $(BUILD); built=$$?; wait $$! && exit $$built
	cd $(BUILD) && ctest -j $(TEST_JOBS) --output-on-failure --no-tests=error $(CTEST_ARGS)
	BRISK_BUILD_DIR=$(BUILD) $(VENV)/bin/pytest -q -n $(TEST_JOBS) --dist loadfile $(PYTEST_ARGS)

# On an x86 machine with AVX2: the kernel sets that it may lack, and Arm's.
test-emulated:
	@scripts/packages install build emulate
	$(CONFIGURE_SIMDE)
	cmake --build $(BUILD)-simde
	$(BUILD)-simde/check_kernels avx-vnni avx512 avx512-zen
	$(CONFIGURE_ARM)
	cmake --build $(BUILD)-arm
	qemu-aarch64 -cpu max $(BUILD)-arm/check_kernels neon neon-dotprod neon-i8mm

# On a machine with an NVIDIA GPU: checks the backend there, and times it.
check-gpu:
	@scripts/packages install build test
	$(CONFIGURE) -DBRISK_TESTS=ON
	cmake --build $(BUILD) --target test_cuda gpu_speed
	tests/gpu/check $(BUILD)

# It shares its build with CI's run of the tests under ASan.
fuzz:
	@scripts/packages install build test sanitize
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	cmake -S . -B $(BUILD)-asan -G Ninja -DBRISK_TESTS=ON -DBRISK_SANITIZE=address,undefined -DBRISK_FUZZ=ON
	cmake --build $(BUILD)-asan --target fuzzers
	$(VENV)/bin/python tests/fuzz/run.py $(BUILD)-asan $(FUZZ_ARGS)

soak:
	@scripts/packages install build test
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt all
	$(VENV)/bin/python tests/python/soak.py $(BUILD)/brisk $(SOAK_ARGS)

lint:
	@scripts/packages install build test lint emulate
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy $(TYPED_PYTHON)
	$(CONFIGURE) -DBRISK_TESTS=ON
	sed -n 's/^ *"file": "\(.*\)",\{0,1\}$$/\1/p' $(BUILD)/compile_commands.json | sort -u | \
	  xargs -d '\n' -n 4 -P "$$(nproc)" $(TIDY) -p $(BUILD)
	$(CONFIGURE_SIMDE)
	$(TIDY) -p $(BUILD)-simde src/backend/cpu/isa/avx512.c
	$(CONFIGURE_ARM)
	$(TIDY) -p $(BUILD)-arm src/backend/cpu/isa/neon*.c src/base/cpu_features.c

format:
	@scripts/packages install test lint
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	@echo clang-format; clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .

clean:
	rm -rf $(BUILD) $(BUILD)-simde $(BUILD)-arm $(BUILD)-asan

# The copy records what has been installed.
$(VENV)/requirements.txt: tests/requirements.txt
	@echo "Installing the tests' Python packages into $(VENV)"
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	cp $< $@
