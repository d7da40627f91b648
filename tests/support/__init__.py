"""What the tests and the benchmark add to the sandbox. The demo needs none of it, so the wheel lacks it."""
