"""What is measured in a forum."""
