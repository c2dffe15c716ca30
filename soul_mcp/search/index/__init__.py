"""The stored index, kept in line with the markdown."""
