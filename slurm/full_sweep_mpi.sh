#!/bin/bash
# The same sweep inside one allocation. From the repository's root, after `make gpu mpi r`:
#
#   sbatch --nodes=2 --ntasks-per-node=8 --gres=gpu:4 slurm/full_sweep_mpi.sh [--data PATH] ...
#
# Rank 0 drives. On each node, the next ranks take a GPU each, and the rest are CPU workers.
#SBATCH --job-name=plantbench-mpi
#SBATCH --output=plantbench-%j.log
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=USR1@300
set -euo pipefail

root=${PLANTBENCH_ROOT:-$PWD}
exec srun --mpi=pmi2 "$root/.venv/bin/plantbench" run "$root/jobs/full_sweep.toml" --cluster mpi "$@"
