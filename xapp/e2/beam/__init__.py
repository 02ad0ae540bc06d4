"""E2SM-BEAM: per-UE angle reports and trajectory controls."""
