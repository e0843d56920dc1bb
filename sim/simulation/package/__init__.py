"""Packs a finished run, so that anyone can make its tables again without a model."""
