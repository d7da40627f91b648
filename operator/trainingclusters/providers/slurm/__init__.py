"""Any Slurm cluster, read through slurmrestd or by running scontrol.

`reader` gets the same JSON from either `rest` or `scontrol`. `wire` decodes it, and `cluster` builds the
snapshot.
"""
