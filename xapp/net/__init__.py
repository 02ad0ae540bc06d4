"""Socket addresses, the HTTP server and the REST client."""
