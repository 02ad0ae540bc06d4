"""`e2sim demo`: the RIC, the nodes and the xApp as processes, and their displays."""
