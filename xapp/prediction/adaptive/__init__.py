"""The default method: it tracks every path, selects one, and runs a Kalman bank on it."""
