"""The pictures that `plots`, `animation` and `report` are made of."""
