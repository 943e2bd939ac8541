# Every target sets up what it needs in .venv. A new machine needs Python 3.11 or later, make and a
# C++ compiler; for full speed, also libjpeg-turbo's headers.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# The build folder is kept, so that a change to the C++ compiles only what it touches.
BUILD := --no-build-isolation-package inception-input --reinstall-package inception-input \
    -Cbuild-dir=build/editable
PYTEST := $(BIN)/python -m pytest -q --numprocesses=auto --dist=worksteal
NATIVE := CMakeLists.txt $(shell find inception_input/native -type f)
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Otherwise each of the tests' many processes would compile TensorFlow's Python anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint format test-slow test-oldest fuzz wheel test-wheel

install: $(VENV)/.installed

demo: install
	rm -rf runs/demo
	$(BIN)/python tools/draw_demo_data.py runs/demo/data
	$(BIN)/python tools/make_shards.py --train_directory=runs/demo/data/images \
	    --bounding_box_file=runs/demo/data/boxes.csv --validation_fraction=0.2 \
	    --output_directory=runs/demo/shards
	$(BIN)/python tools/preview.py --config=demo --data_dir=runs/demo/shards \
	    --output=runs/demo/sheet.png
	$(BIN)/python -m inception_input.train --config=configs/demo.yaml --data_dir=runs/demo/shards

test: lint
	$(PYTEST) -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	git ls-files '*.cc' '*.h' | xargs -r $(BIN)/clang-format --dry-run -Werror
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	git ls-files '*.cc' '*.h' | xargs -r $(BIN)/clang-format -i

test-slow: $(VENV)/.slow
	$(PYTEST) -m "slow and not oldest"

test-oldest: $(VENV)/.dev
	$(BIN)/python -m pytest -q -m oldest

fuzz: $(VENV)/.dev
	FUZZ_ROUNDS=$${FUZZ_ROUNDS:-200000} $(BIN)/python -m pytest -q -k test_fuzz tests/native

wheel: $(VENV)/.dev
	$(BIN)/python tools/build_wheel.py dist

test-wheel: $(VENV)/.dev
	$(BIN)/python -m pytest -q -k wheel tests/release

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --upgrade pip cmake ninja nanobind scikit-build-core
	touch $@

$(VENV)/.installed: $(VENV)/.created pyproject.toml $(NATIVE)
	$(INSTALL) $(BUILD) --editable .
	touch $@

# The same install with the developers' tools, and with warnings as errors.
$(VENV)/.dev: $(VENV)/.created pyproject.toml $(NATIVE)
	$(INSTALL) $(BUILD) -Ccmake.define.II_WERROR=ON \
	    --editable '.[dev,s3,gcs,heic,http,parquet,array-record,benchmark]'
	touch $@ $(VENV)/.installed

# PyTorch is large, and only pip follows the settings that point to a local copy of it.
$(VENV)/.slow: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-compile $(or $(TORCH),torch torchvision)
	$(INSTALL) jax orbax-checkpoint ray timm webdataset datasets lightning accelerate
	touch $@
