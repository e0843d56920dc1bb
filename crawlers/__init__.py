"""From the data of Reddit, Lemmy and Bluesky, in the forms that researchers have it, to a corpus."""
