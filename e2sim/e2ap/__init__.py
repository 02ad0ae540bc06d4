"""E2AP procedures and transport, shared by the E2 node and the local RIC."""
