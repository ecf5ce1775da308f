"""Component distributions. A family is immutable: parameters go in and come out as arrays."""
