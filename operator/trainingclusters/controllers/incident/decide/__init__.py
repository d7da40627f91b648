"""Decides when an incident opens, changes and closes. These functions do no I/O, and are handed the time."""
