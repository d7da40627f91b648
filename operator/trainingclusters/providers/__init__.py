"""Reads remote clusters. Nothing here can change one."""
