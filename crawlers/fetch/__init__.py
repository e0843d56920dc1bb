"""Finds, downloads and unpacks files."""
