"""Running model work in the background: one process at a time, within a daily cap, and slower after failures."""
