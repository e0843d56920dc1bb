"""The studies that have no forum, one folder each."""
