"""The scenario keys that shape an agent, and the building blocks of all scenario keys."""
