"""Reads the providers: one poller for each source and location."""
