"""Keeps the two kinds of lasting record, `TrainingIncident` and `TrainingAvailability`.

A record enters a namespace's in-memory `store` as soon as it is decided, and `storage` writes it afterwards.
"""
