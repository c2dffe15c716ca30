"""Adding the server and its hooks to a host's settings, and checking them."""
