"""The controller of `TrainingCluster`."""
