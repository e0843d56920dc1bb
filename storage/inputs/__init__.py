"""Users' tables and text files."""
