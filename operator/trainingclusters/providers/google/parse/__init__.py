"""Pure functions from Google's replies to facts. Only the fields named here are ever mirrored."""
