"""The controller that holds a Job until its cluster is Ready."""
