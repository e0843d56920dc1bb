"""Takes a scenario to a run folder, or to an estimate of what it would cost."""
