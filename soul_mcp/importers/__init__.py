"""Bringing other products' exports into a home, as entries under imports/."""
