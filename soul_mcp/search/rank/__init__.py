"""From a question to its hits, best first."""
