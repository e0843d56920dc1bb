"""Each platform's records as posts and comments. A platform is one folder."""
