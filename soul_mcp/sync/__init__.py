"""Keeping a home in step with its copies on other machines, through git."""
