cluster: llm
# A Job's template cannot change, so each run is a Job of its own. Raise this to run again.
run: 1
