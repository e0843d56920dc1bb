"""The metrics of paired trials: what both measures share, and those of opinion and of tone."""
