"""A real Slurm on loopback, with made-up GPUs."""
