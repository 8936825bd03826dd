#!/usr/bin/env bash
# What a user gets: from a wheel, then from a git URL, in an empty environment outside the checkout.
# Each library is the oldest that pyproject.toml allows, so that those bounds are true.
set -euo pipefail
root=$PWD
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
cd "$away"
"$1" -m venv environment
pip="environment/bin/pip --quiet --disable-pip-version-check"
demo="environment/bin/plantbench run demo --set cv.repeats=1 --set vgg16.epochs=2 --set cae.epochs=2"

$pip install uv
environment/bin/uv pip install --quiet --python environment --resolution lowest-direct \
  --requirements "$root/pyproject.toml"
$pip wheel --no-deps "git+file://$root"
$pip install plantbench-*.whl pytest
$demo
test -s results/runs/demo/report.html
environment/bin/plantbench inspect results/runs/demo/synthetic-field >/dev/null
environment/bin/plantbench bench store >/dev/null
environment/bin/pytest --quiet --noconftest -c /dev/null -p no:cacheprovider -k "not real_masks" \
  "$root"/tests/data/test_{pixels,any_layout}.py "$root/tests/engine/test_lease.py"
environment/bin/plantbench init --data results/runs/demo/synthetic-field
environment/bin/plantbench run job.toml --quick --dry-run >/dev/null

$pip uninstall --yes plantbench
$pip install --no-deps "git+file://$root"
environment/bin/plantbench init again
$demo
