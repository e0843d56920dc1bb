"""Reddit: its dumps, exports and API."""
