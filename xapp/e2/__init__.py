"""The E2AP messages on the hot path, and the E2SM-BEAM service model."""
