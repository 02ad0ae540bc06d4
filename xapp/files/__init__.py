"""Text decoding and atomic writes for users' files."""
