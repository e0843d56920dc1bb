"""Talking with an agent in the terminal."""
