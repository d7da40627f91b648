"""Vertex AI and Cluster Director. The modules here send requests, and those in `parse` read the replies.

Start at `vertex` or `director`, which read clusters. Both extend `reader.GoogleReader`, which reads the
details through `instances`, `monitoring` and `audit`. Every request goes through `client`.
"""
