#!/bin/bash
# The first paper's full sweep. From the repository's root:
#
#   sbatch slurm/full_sweep.sh [--data PATH] [--out DIR] [--quick] [--set KEY=VALUE] [--cluster FILE]
#
# This job only drives; it submits the workers that slurm/cluster.toml describes. Its own partition
# and account go before the script's name: sbatch -p PARTITION -A ACCOUNT slurm/full_sweep.sh
#SBATCH --job-name=plantbench
#SBATCH --output=plantbench-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
set -euo pipefail

# $0 is SLURM's spooled copy of this script, so it can't tell where the repository is.
root=${PLANTBENCH_ROOT:-$PWD}
[[ -x $root/.venv/bin/plantbench ]] || {
  echo "There is no $root/.venv. Run \`make gpu r\`, and submit from the repository's root or set PLANTBENCH_ROOT." >&2
  exit 2
}

# The warning of the walltime must reach Python itself, hence exec, and not before it listens.
trap '' USR1
exec "$root/.venv/bin/plantbench" run "$root/jobs/full_sweep.toml" --cluster "$root/slurm/cluster.toml" "$@"
