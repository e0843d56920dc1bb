"""`threadsim code`: codes a finished run or a corpus, and corrects the results by a labelled sample."""
