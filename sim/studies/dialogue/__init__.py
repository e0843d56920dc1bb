"""The dialogue study: pairs of agents talk about a topic, and a judge tells their traits from what they said."""
