"""One reader for each family of files, and the decoding that they share."""
