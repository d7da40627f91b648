"""The demo: `environment` starts the sandbox, `story` changes its clusters, and `display` shows them.

Afterwards the user can ask for `actions`, through `controls`.
"""
