"""The report's sentences: the finding and the methods."""
