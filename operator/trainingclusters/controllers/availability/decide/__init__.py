"""The logic of availability, as pure functions: `counts` judges one read, and `stretches` joins reads."""
