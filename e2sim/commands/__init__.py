"""The subcommands of `e2sim`, one a module."""
