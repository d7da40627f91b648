"""Every decision, as pure functions of the stored status, a reading, the spec and the time."""
