"""The running operator: watches, pollers, Kubernetes writes, leader election, probes and metrics."""
