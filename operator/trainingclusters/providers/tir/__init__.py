"""E2E Networks TIR private clusters.

`reader` makes the requests in `calls` through `client`. `envelope` checks each reply and redacts it, and
`clusters`, `nodes`, `workloads` and `series` parse its data.
"""
