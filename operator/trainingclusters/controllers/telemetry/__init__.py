"""Metrics and health probes."""
