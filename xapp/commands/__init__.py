"""The subcommands of `beam-xapp`, one a module."""
