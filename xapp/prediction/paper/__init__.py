"""DE-ACSW-R as printed, its components, and the tuning of its open parameters."""
