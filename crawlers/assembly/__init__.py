"""Makes posts and comments a corpus, with pseudonyms."""
