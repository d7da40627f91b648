"""Loads what the commands show. Start at `load.load_clusters`.

Clusters come from the objects in Kubernetes (`stored`) or, with -f, straight from the providers (`direct`).
Both give `clusters.LoadedClusters`, so a command need not know which it was. `incidents` loads the incident
records. `clusters`, `nodes` and `records` hold the results, and do no I/O.
"""
