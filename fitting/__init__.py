"""Fits the judges of `soul_mcp.search.judges` to the labelled data in `data/`. Run it with `make fit`."""
