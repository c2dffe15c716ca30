"""The local page on which a person reads and corrects a home."""
