"""What an agent carries between turns, and the parts of a turn that read and change it."""
