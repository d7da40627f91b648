"""Reads what the pages show, once for all tabs. Start at `loaders`."""
