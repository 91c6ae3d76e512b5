"""What is labelled: a run's table in memory, and the store of people's answers."""
