"""How people answer requests: on the labelling page, or through files for their own tools."""
