"""The tables that `summary` is made of."""
