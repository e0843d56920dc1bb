"""The schemas of all tables, one module per subject."""
