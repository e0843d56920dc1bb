"""Chat models, served and local, and the one way to call them."""
