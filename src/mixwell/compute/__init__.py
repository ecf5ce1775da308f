"""Primitives on a block of rows, compiled by Numba. Nothing here knows an estimator."""
