"""The controller of `TrainingClusterSource`, which also creates the source's clusters."""
