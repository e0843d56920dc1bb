"""Bluesky: the JSON of its public API, and a crawl of it."""
