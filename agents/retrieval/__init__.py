"""Finds an agent's own texts by meaning: embeddings, search in Qdrant, and a character's library."""
