"""`make bench`: the operator, a textbook kopf operator and a bare client, on a real API server."""
