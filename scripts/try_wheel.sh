#!/usr/bin/env bash
# Build the wheel, install it in a new environment, and run the example there, away from the checkout.
# The new environment borrows the libraries of the Python given, so that torch is not downloaded again.
set -euo pipefail
python=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
libraries='import sysconfig; print(sysconfig.get_path("purelib"))'

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch" .
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --no-deps "$scratch"/*.whl
"$python" -c "$libraries" >"$("$scratch/venv/bin/python" -c "$libraries")/borrowed.pth"
cp -r examples "$scratch"
cd "$scratch"
venv/bin/python -c 'import sys, tdlib; assert tdlib.__file__.startswith(sys.prefix), tdlib.__file__'
venv/bin/tdlib replicate --dry-run >/dev/null
venv/bin/tdlib replicate examples/posterise.yaml --seeds 1 --set steps=10
grep -q '^| posterise ' outputs/posterise/tables/sim-hospitals-scores.md
