"""The readers of the capture formats."""
