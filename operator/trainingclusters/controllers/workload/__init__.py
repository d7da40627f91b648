"""Releases each group of gated pods to a cluster that is Ready and has room.

`reconciler` has the steps. It learns from `checks` whether a cluster is Ready and whose turn it is, and from
`claims` what has been promised there already.
"""
