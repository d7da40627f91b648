"""Vertex AI, Cluster Director and TIR, simulated over HTTP on loopback. Start at `server`."""
