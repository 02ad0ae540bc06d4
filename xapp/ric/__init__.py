"""The xApp's side of the O-RAN SC platform."""
