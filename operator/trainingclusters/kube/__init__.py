"""Everything that talks to the Kubernetes API server, and the cache and work queue. It knows no provider."""
