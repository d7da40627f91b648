"""Pure functions from Google's replies to the model. Only the fields named here are ever mirrored."""
