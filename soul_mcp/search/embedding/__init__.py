"""The local model that turns text into vectors."""
