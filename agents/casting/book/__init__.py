"""Reads a book without a model: its paragraphs, who is in it, and who says what."""
