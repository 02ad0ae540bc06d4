"""Ray-traced channels: paths files, their converters, and the bundled site."""
