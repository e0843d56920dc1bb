"""The studies that have no forum, one folder each.

In a folder, `__init__` has the keys, `study` the course and `metrics` the results.
"""
