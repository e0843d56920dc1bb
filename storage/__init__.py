"""What Threadsim keeps on disk: table schemas, corpus and run folders, the journal, the vector index."""
