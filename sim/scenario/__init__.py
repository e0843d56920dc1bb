"""The scenario file: its schema, how it is loaded, and what of it makes a run's identity."""
