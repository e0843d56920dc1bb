"""Real comments that are held out from the agents, and the judge who compares imitations with them."""
