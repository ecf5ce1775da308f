"""A fitted model for people: its summary, pictures, animation and report."""
