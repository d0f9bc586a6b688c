BIN := .venv/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt --editable

.PHONY: demo test test-original lint install constraints vendor

demo: .venv/runnable
	$(BIN)/funscene demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: .venv/runnable
	$(INSTALL) '.[dev]'
	touch $@

.venv/runnable: pyproject.toml constraints.txt .python-version
	@sh scripts/create_venv.sh .venv
	$(INSTALL) .
	touch $@

# The original packages need transformers 4, so they get a separate, unconstrained environment.
test-original:
	@sh scripts/create_venv.sh .venv-original
	.venv-original/bin/pip install --editable '.[original]' hypothesis pytest
	.venv-original/bin/pytest tests/models/test_original_packages.py

# Pins the latest release of every dependency, for all platforms.
constraints: install
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --upgrade \
		--python-version $$(cat .python-version) --no-annotate --quiet \
		--custom-compile-command 'make constraints' --output-file constraints.txt

# Only for upgrading three.js. Its bundle is committed, so users need no Node.js.
VENDOR := funscene/app/web/static/vendor
vendor:
	npm install --silent --no-save --no-package-lock --prefix build three@0.188.0 esbuild@0.28.2
	NODE_PATH=build/node_modules build/node_modules/.bin/esbuild $(VENDOR)/three.entry.js \
		--bundle --minify --format=esm --outfile=$(VENDOR)/three.js
	cp build/node_modules/three/LICENSE $(VENDOR)/LICENSE
