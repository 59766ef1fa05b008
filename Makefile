BIN := .venv/bin

.PHONY: demo test lint wheel

demo: .venv/installed
	$(BIN)/python cli.py fit --config screening.yaml

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -ra -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Installs the wheel apart from the checkout, borrowing only the dependencies, and trains from another folder.
wheel: .venv/installed
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$work" > /dev/null; \
	$(BIN)/python -m venv --without-pip "$$work/env"; \
	$(BIN)/python -m pip -q --python "$$work/env/bin/python" install --no-deps "$$work"/*.whl; \
	where='import site; print(site.getsitepackages()[0])'; \
	$(BIN)/python -c "$$where" > "$$("$$work/env/bin/python" -c "$$where")/dependencies.pth"; \
	test "$$(cd "$$work"/env/lib/*/site-packages && ls -d */ | grep -v dist-info)" = slicewise/; \
	cd "$$work"; mkdir configs datamodules; \
	SLICEWISE_CACHE=cache env/bin/slicewise fit --config screening.yaml --out run \
		--autoencoder.epochs 1 --autoencoder.slices_per_epoch 64 --trainer.max_epochs 1; \
	test -s run/report.html

.venv/installed: pyproject.toml .python-version
	sh .ci/make-venv $(PYTHON)
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
