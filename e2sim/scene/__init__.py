"""Where the users are, and what the array receives from them."""
