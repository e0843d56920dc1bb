"""Runs the replicates of any study, in this process or on Ray actors, within the budget."""
