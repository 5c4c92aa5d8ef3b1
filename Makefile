# The front door; CMake does the building. Set these on the command line: make run PORT=9000
MODEL := HuggingFaceTB/SmolLM2-1.7B-Instruct
PORT := 8080
ARGS :=
BUILD := build
CMAKE_ARGS :=
CTEST_ARGS :=
PYTEST_ARGS :=

# The default model is published in 16 bits. A model that the user names is served as it is.
QUANT := $(if $(filter file,$(origin MODEL)),--quant Q8_0)

VENV := .venv
C_FILES = $(shell find $(wildcard include src tests bench examples) -name '*.[ch]')
TYPED_PYTHON = $(shell find $(wildcard tests bench examples scripts) -name '*.py' \
                 ! -name 'test_*.py' ! -name conftest.py)
CONFIGURE = cmake -S . -B $(BUILD) -G Ninja $(CMAKE_ARGS)

.PHONY: all run test lint format clean
.NOTPARALLEL:

all:
	@scripts/packages check build
	@test -f $(BUILD)/build.ninja -a -z "$(CMAKE_ARGS)" || $(CONFIGURE)
	cmake --build $(BUILD) --target brisk

run:
	@scripts/packages install build
	@$(MAKE) --no-print-directory all
	exec $(BUILD)/brisk serve "$(patsubst ~/%,$(HOME)/%,$(MODEL))" --port $(PORT) $(QUANT) $(ARGS)

test:
	@scripts/packages install build test
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	$(CONFIGURE) -DBRISK_TESTS=ON
	cmake --build $(BUILD)
	cd $(BUILD) && ctest --output-on-failure --no-tests=error $(CTEST_ARGS)
	BRISK_BUILD_DIR=$(BUILD) $(VENV)/bin/pytest -q $(PYTEST_ARGS)

lint:
	@scripts/packages install build test lint
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy $(TYPED_PYTHON)
	$(CONFIGURE) -DBRISK_TESTS=ON
	sed -n 's/^ *"file": "\(.*\)",\{0,1\}$$/\1/p' $(BUILD)/compile_commands.json | sort -u | \
	  xargs -d '\n' -n 4 -P "$$(nproc)" clang-tidy -p $(BUILD) --quiet \
	  --extra-arg=-fno-caret-diagnostics

format:
	@scripts/packages install test lint
	@$(MAKE) --no-print-directory -s $(VENV)/requirements.txt
	@echo clang-format; clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .

clean:
	rm -rf $(BUILD)

# The copy records what has been installed.
$(VENV)/requirements.txt: tests/requirements.txt
	@echo "Installing the tests' Python packages into $(VENV)"
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	cp $< $@
