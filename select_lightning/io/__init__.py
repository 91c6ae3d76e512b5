"""Files: point clouds and tables, the cache, and writing that survives a crash."""
