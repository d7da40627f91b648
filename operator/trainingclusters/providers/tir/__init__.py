"""E2E Networks TIR private clusters."""
