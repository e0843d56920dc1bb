"""The pages of the report, one module for each."""
