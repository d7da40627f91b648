"""Vertex AI and Cluster Director. The modules here send requests; those in `parse` read the replies."""
