"""Answering a host's hook events."""
