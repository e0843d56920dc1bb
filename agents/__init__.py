"""Persona agents: who they are, how they feel, and how they take a turn."""
