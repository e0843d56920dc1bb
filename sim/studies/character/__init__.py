"""The character study: scripted conversations, judged in pairs, and generated lines hidden among real ones."""
