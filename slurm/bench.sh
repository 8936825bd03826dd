#!/bin/bash
# The timing report, on a node of its own. From the repository's root:
#
#   sbatch [--gres=gpu:1] slurm/bench.sh [NAME]... [--out DIR] [--compare DIR]
#SBATCH --job-name=plantbench-bench
#SBATCH --output=plantbench-%j.log
#SBATCH --exclusive
#SBATCH --time=01:00:00
set -euo pipefail

exec "${PLANTBENCH_ROOT:-$PWD}/.venv/bin/plantbench" bench "$@"
