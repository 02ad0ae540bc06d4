"""The simulated radio, E2 node and RIC that the xApp runs against."""
