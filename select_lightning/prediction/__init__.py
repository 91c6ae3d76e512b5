"""Files in, classified files out."""
