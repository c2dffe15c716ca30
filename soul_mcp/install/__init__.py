"""Adding the server and its hooks to a host's settings, and checking them. `hosts` has one file for each host."""
