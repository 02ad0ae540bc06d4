"""The O-RU: direction finding, fallback and beamforming."""
