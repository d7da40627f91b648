"""Mirrors remote training clusters into Kubernetes. This is a program: it offers no Python API."""
