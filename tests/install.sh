#!/usr/bin/env bash
# What a user gets: from a wheel, then from a git URL, in an empty environment outside the checkout.
set -euo pipefail
root=$PWD
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
cd "$away"
"$1" -m venv environment
pip="environment/bin/pip --quiet --disable-pip-version-check"

$pip wheel --no-deps "git+file://$root"
$pip install --no-compile --constraint "$root/constraints.txt" plantbench-*.whl
environment/bin/plantbench run demo --set cv.repeats=1 --set vgg16.epochs=2 --set cae.epochs=2
test -s results/runs/demo/report.html
environment/bin/plantbench init --data results/runs/demo/synthetic-field
environment/bin/plantbench run job.toml --quick --dry-run >/dev/null

$pip uninstall --yes plantbench
$pip install --no-deps "git+file://$root"
environment/bin/plantbench init again
environment/bin/plantbench run demo --set cv.repeats=1 --set vgg16.epochs=2 --set cae.epochs=2
