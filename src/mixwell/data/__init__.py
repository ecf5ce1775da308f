"""From what the user passed to the rows that the engine reads."""
