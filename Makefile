# Uses the sourced ROS 2 where there is one, and otherwise ROS 2's wheels.
IN_VENV := . .venv/setup.sh &&
CORE_TESTS := $(patsubst %,test/test_%.py,compiled geometry preintegration factors smoother models frontend initializer)

.PHONY: setup demo check test test-wheel lint bench

setup: .venv/ready
	$(IN_VENV) python -m maci2_ros.compiled.build && python -m compileall -q maci2_ros

demo: setup
	$(IN_VENV) maci2 demo $(if $(BAG),"$(BAG)")

check: lint setup
	$(IN_VENV) python -m pytest -m "not live" --numprocesses 2 --dist loadfile $(CORE_TESTS)

test: setup .venv/dev-ready
	$(IN_VENV) python -m pytest -m "not live" --numprocesses 2 --dist loadfile
	$(IN_VENV) python -m pytest -m live

test-wheel:
	scripts/test_wheel.sh

lint: .venv/dev-ready
	$(IN_VENV) ruff check . && ruff format --check . && mypy

bench: setup .venv/dev-ready
	$(IN_VENV) python benchmarks/speed.py && python benchmarks/nodes.py

.venv/ready: .python-version pyproject.toml setup.py scripts/setup.sh requirements/ros-wheels.txt $(wildcard interfaces/msg/* launch/*.* config/*.yaml config/*/*)
	scripts/setup.sh
	touch $@

.venv/dev-ready: .venv/ready requirements/dev.txt
	$(IN_VENV) python -m pip install --quiet --constraint .venv/constraints.txt -r requirements/dev.txt
	touch $@
