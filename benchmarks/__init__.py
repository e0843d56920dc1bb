"""Measurements of the engine. Each module that is a benchmark runs with `python -m benchmarks.NAME`."""
