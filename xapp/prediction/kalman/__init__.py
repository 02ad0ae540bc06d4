"""The bank of Kalman filters that `adaptive` and `imm` share."""
