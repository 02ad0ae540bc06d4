"""The fitter, the ablation and the comparisons of the `adaptive` forecaster."""
