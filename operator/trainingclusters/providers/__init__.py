"""Reads remote clusters from their providers. Nothing here can change one.

`protocol` defines what a provider offers. Each provider has a folder, in which a `Reader` sends requests
through the shared `http.Http` and hands the replies to pure functions that parse them into the model.
"""
