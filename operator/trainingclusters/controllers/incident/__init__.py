"""Records outages as `TrainingIncident` objects. `recorder` puts the parts together.

`coverage` knows which sources watch which remote cluster. `tracking` passes their reads to the pure functions
in `decide`, and puts the resulting records into the in-memory `store`. `metering` gives the same reads to the
availability controller, and `cause_lookup` adds causes afterwards. A *record* is the spec of one incident.
"""
