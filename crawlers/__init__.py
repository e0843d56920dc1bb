"""From Reddit's data, in the forms that researchers have it, to a corpus."""
