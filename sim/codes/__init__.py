"""Codes: what users ask of each text. They are given in a run or afterwards, and corrected by a labelled sample."""
