"""Any Slurm cluster, read through slurmrestd or by running scontrol."""
