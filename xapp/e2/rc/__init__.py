"""E2SM-RC: RRC measurement reports in, beam indices out."""
