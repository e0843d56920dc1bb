"""What a study is given, and what it returns."""
