"""Judging what entries say: which ones matter in every conversation, and which repeat or contradict each other."""
