"""Each platform's records as posts and comments, and a crawl of its API."""
