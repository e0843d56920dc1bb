"""Gives agents an experiment that people took, and sets the two side by side."""
