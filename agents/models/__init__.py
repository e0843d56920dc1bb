"""Adapters for chat models, embeddings, tokenizers and polarity, and the one way to call a chat model."""
