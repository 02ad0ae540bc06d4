"""The site model: what followed for a cell's earlier users in a similar state."""

MIN_TRACK_COUNT = 3
MIN_FORECAST_COUNT = 200
"""A cell that has seen fewer tracks or forecasts never changes a forecast."""
MAX_GAP_S = 5.0
"""A UE that is silent for longer starts a new track."""
