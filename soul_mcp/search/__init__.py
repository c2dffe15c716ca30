"""The index of a home: words, vectors and ranking. It can be thrown away at any time."""
