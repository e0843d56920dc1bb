"""The site: threads, feeds, ties, the clock, and what a reader is shown."""
