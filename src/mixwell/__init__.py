"""Mixture models by EM."""
