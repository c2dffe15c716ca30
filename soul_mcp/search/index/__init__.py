"""The index: a SQLite file that follows the markdown, and the arrays that each process loads from it."""
