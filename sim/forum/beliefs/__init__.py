"""What agents believe: where they start, and how reading moves them."""
