"""The search for the best optimum: starts, a race, local moves and the last climb."""
