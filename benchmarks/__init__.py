"""Mixwell beside its peers, each pair measured side by side in one run."""
