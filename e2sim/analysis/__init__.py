"""Measuring the product: `e2sim evaluate` and `e2sim bench`."""
