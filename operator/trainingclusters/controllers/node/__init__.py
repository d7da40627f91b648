"""The controller of `TrainingNode`."""
