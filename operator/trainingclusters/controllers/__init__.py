"""The operator: one folder for each kind that it reconciles, and the code that runs them."""
