"""The demo: a simulated fleet, the story that happens to it, and how that is shown."""
