"""How an agent finds the adapter that was trained for it."""
