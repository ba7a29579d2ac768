#!/usr/bin/env bash
# Installs the wheel on the latest Python, without ROS and away from the checkout, and runs it there.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/source"
git ls-files -z | xargs -0 cp --no-dereference --parents --target-directory "$scratch/source"
cd "$scratch"
unset AMENT_PREFIX_PATH PYTHONPATH
python3.15 -m venv venv
PATH=$scratch/venv/bin:$PATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

pip install build
python -m build --quiet --outdir dist source
pip install "$(echo dist/*.whl)[test]"

maci2 simulate flight --duration 4
maci2 run flight
maci2 evaluate flight --report report.html
pytest -m "not live" source/test/test_examples.py  # These hold the states to the truth.
