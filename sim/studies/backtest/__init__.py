"""The back-test: a judge tells Big Five traits from text. As a study, it reads a finished forum run's comments."""
