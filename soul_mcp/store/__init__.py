"""The files and state of a home, and the one writer that changes them."""
