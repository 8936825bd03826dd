"""Where workers come from: this machine, SLURM jobs, or the ranks of one MPI allocation."""
