"""Runs jobs on shards, on Ray or in this process. It knows no particular study."""
