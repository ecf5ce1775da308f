"""Fitting as a function: from a `Spec` and data to a `Result`, which holds a `Model`."""
