"""What `trainingclusters demo` runs on: a local control plane, simulated providers and a real Slurm.

The tests and the benchmark use it too, and extend it in tests/support.
"""
