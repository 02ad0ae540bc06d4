"""The report's figures. Each is a function from plain data to a matplotlib figure."""
