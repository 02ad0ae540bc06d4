"""Reports and forecasts as tables: reading, checking and writing them."""
