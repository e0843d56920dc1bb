"""What the site does: threads, feeds, ties, the clock, and the experimenter's treatments."""
