"""The steps from which `decide_cluster` computes a status. Start at `evaluation.evaluate_snapshot`.

The *facts* of a status are its fields other than the conditions: the state, pools, nodes, counts and so on.
`facts` builds them from a snapshot: `enrichment` and `unready` decide each node, `rollups` and `idle` count
the nodes, and `size` cuts the result to fit. `capacity` judges the nodes against `spec.readiness`, with
`scope` and `minimums`. `health` decides HealthObserved, and `changes` and `history` record what has changed.

Throughout, `known` is the stored status, as far as it still applies. It supplies what cannot be read.
"""
