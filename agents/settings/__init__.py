"""The scenario's sections that shape an agent."""
