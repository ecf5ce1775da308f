"""From a table to clusters: its columns, the pieces of its density, and their merges."""
