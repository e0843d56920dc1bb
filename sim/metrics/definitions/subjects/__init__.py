"""The definitions of metrics, one module for each subject."""
