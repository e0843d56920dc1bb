"""The forum study: agents read, vote and comment in live threads, in arms that differ by their treatment."""
