"""The `select-lightning` command."""
