"""Reading run folders, and setting them side by side in a page and in tables."""
