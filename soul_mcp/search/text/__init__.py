"""From a file's text to passages and search terms."""
