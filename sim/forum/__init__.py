"""The simulated world: threads, feeds, activity and votes. It uses no Ray, no model and no file."""
