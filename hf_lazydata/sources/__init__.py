"""Files and datasets to batches of documents: finding, identity, pieces, and a reader per format."""
