"""Array recordings from files: reading, calibration and direction finding."""
