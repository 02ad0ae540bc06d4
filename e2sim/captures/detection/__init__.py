"""Finding the paths in frames from real receivers, around the MUSIC estimator."""
