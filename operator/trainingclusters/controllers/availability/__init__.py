"""Records what each remote cluster desired and delivered, as `TrainingAvailability` objects.

The incident controller's `tracking` judges each read once, for both kinds. It gives the counts to the
cluster's `meter`, which keeps the open stretch in the `store` up to date.
"""
