"""Point-cloud files and small tables: finding them, reading them into named columns, and writing them."""
