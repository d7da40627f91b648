"""Keeps the `TrainingIncident` records. `recorder` puts the parts together."""
