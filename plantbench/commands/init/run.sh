#!/bin/bash
# sbatch [-p PARTITION -A ACCOUNT] run.sh [--quick] [--set KEY=VALUE]
#
# This job only drives; it submits the workers that cluster.toml describes.
#SBATCH --job-name=plantbench
#SBATCH --output=plantbench-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
set -euo pipefail

folder=@FOLDER@
# The warning of the walltime must reach Python itself, hence exec, and not before it listens.
trap '' USR1
exec @PYTHON@ -m plantbench run "$folder/job.toml" --cluster "$folder/cluster.toml" "$@"
