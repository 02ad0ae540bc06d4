"""`e2sim evaluate`: many runs of the closed loop in virtual time, and their report."""
