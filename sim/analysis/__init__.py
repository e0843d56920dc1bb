"""What is made of a run's metrics: chosen contrasts, the primary outcome, and the power of a larger run."""
