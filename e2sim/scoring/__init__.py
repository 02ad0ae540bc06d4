"""The metrics of a cell: per arm, per slot and per UE."""
