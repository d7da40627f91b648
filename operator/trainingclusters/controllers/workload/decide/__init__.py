"""The logic of held pods, as pure functions: their `groups`, whether one would `fit`, and its `release`."""
