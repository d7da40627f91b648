"""A local control plane and simulated providers, for the demo, the tests and the benchmark."""
