BUILD ?= build
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
FUZZ_MINUTES ?= 10
FUZZ_TARGETS ?=
MAKEFLAGS += --no-print-directory

BUILD_PACKAGES = gcc libc6-dev cmake pkg-config libjson-c-dev libzip-dev libpng-dev libjpeg-dev
TEST_PACKAGES = $(BUILD_PACKAGES) libcmocka-dev flatbuffers-compiler python3-dev python3-venv iproute2 chromium libvulkan1 locales
LINT_PACKAGES = $(TEST_PACKAGES) clang-format clang-tidy eslint node-js-yaml node-css-tree
C_FILES = $(shell find include src cli python examples tests bench -name '*.[ch]')
CONFIGURE = cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

.PHONY: all demo dist fuzz test test-arm test-c test-installs test-models lint clean

all:
	@$(CONFIGURE)
	@cmake --build $(BUILD) --parallel $(JOBS)

demo:
	@tools/install-packages $(BUILD_PACKAGES)
	@$(MAKE) all
	$(BUILD)/nnferry convert examples/digits.onnx $(BUILD)/digits.tflite
	$(BUILD)/nnferry run $(BUILD)/digits.tflite --input examples/digit.png --labels examples/labels.txt

test: test-c $(VENV)/installed
	NNFERRY_BUILD=$(abspath $(BUILD)) $(VENV)/bin/pytest --numprocesses $(JOBS)

# An sdist, and from that a wheel with the libraries that it needs inside.
dist: $(VENV)/installed
	rm -rf dist
	$(VENV)/bin/python -m build
	PATH=$(abspath $(VENV))/bin:$$PATH auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

test-installs: dist
	$(VENV)/bin/pytest tests/installs/packages.py

# Downloads about 180 MB from Hugging Face.
test-models: $(VENV)/installed
	@$(MAKE) all
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/downloads/requirements.txt
	NNFERRY_BUILD=$(abspath $(BUILD)) $(VENV)/bin/pytest tests/downloads/real_models.py

# The Arm kernels, under an emulator.
test-arm:
	@tools/install-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	tests/c/run-on-arm $(BUILD)/arm 6

test-c:
	@tools/install-packages $(TEST_PACKAGES)
	@$(MAKE) all CMAKE_FLAGS="$(CMAKE_FLAGS) -DNNFERRY_TESTS=ON"
	cd $(BUILD) && ctest --output-on-failure --no-tests=error

# See docs/fuzzing.md.
fuzz: $(VENV)/installed
	@tools/install-packages clang libclang-rt-dev llvm
	@$(MAKE) all
	CC=clang cmake -S . -B build-fuzz -DNNFERRY_SANITIZE=address,undefined -DNNFERRY_FUZZ=ON \
	  -DCMAKE_C_FLAGS_RELEASE=-O1
	cmake --build build-fuzz --target fuzzer --parallel $(JOBS)
	[ -d build-fuzz/seeds ] || NNFERRY_BUILD=$(abspath $(BUILD)) $(VENV)/bin/python tests/fuzz/seeds.py build-fuzz/seeds
	$(VENV)/bin/python tests/fuzz/campaign.py build-fuzz $(FUZZ_TARGETS) --minutes $(FUZZ_MINUTES) --jobs $(JOBS)

lint: $(VENV)/installed
	@tools/install-packages $(LINT_PACKAGES)
	@$(CONFIGURE) -DNNFERRY_TESTS=ON
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	run-clang-tidy -quiet -p $(BUILD) -j $(JOBS) '$(CURDIR)/(src|cli|python|tests|bench)/'
	NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 src/jobs/view/page tools
	NODE_PATH=/usr/share/nodejs node tools/lint_styles.js src/jobs/view/page/*.css
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

$(VENV)/installed: tests/requirements.txt
	@tools/install-packages $(TEST_PACKAGES)
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

clean:
	rm -rf $(BUILD)
