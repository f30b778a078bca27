PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
INSTALLED = .venv/.installed

.PHONY: install demo test lint bench gpu models

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python docs/demo.py slide demo
	$(BIN)/wsisr upscale demo/slide.svs -o demo/out.ome.tiff --overwrite
	$(BIN)/wsisr explain demo/out.ome.tiff --source demo/slide.svs --at 1600,300 -o demo/tile.png --overwrite
	$(BIN)/wsisr report demo/out.ome.tiff --source demo/slide.svs -o demo/report.html --overwrite
	$(BIN)/python docs/demo.py picture demo
	@echo "Open demo/report.html in a browser, demo/before-after.png and demo/tile.png in any viewer,"
	@echo "and demo/out.ome.tiff in QuPath."

test: install
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(BIN)/python tests/benchmarks/race.py $(ARGS)

gpu: install
	$(BIN)/python -c "import torch; print(torch.cuda.get_device_name())"
	$(BIN)/pytest tests/gpu/test_gpu.py
	$(BIN)/python tests/benchmarks/race.py --size 36000x28000 --after-imports $(ARGS)

# make models DATA=folder VAL=folder. The networks start from linear, and rcnn-large teaches the small ones.
MODELS = linear rcnn-large star-rl rcnn
TRAIN = $(BIN)/wsisr train --data "$(DATA)" $(if $(VAL),--val "$(VAL)") $(ARGS)
models: install
	@test -d "$(DATA)" || { echo "usage: make models DATA=folder [VAL=folder]"; exit 2; }
	set -e; for model in $(MODELS); do \
		$(TRAIN) --config models/$$model.toml -o build/models/$$model.safetensors; \
		mv build/models/$$model.safetensors models/; \
		if [ -f models/$$model-finish.toml ]; then \
			$(TRAIN) --config models/$$model-finish.toml --from $$model -o build/models/$$model.safetensors; \
			mv build/models/$$model.safetensors models/; \
		fi; \
	done
