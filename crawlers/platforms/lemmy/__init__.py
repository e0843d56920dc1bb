"""Lemmy: the JSON of its API, and a crawl of version 3 of that API."""
