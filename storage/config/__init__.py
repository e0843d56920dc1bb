"""The base of all settings, users' YAML files, and what of them makes a run's identity."""
