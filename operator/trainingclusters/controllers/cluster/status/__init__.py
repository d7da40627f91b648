"""The parts from which a status is computed."""
