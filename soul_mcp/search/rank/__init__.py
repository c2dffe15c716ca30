"""From a query to its hits, best first. `stages.py` is the place to start reading."""

from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.stages import CLEAR, Ranking, rank

__all__ = ["CLEAR", "Query", "Ranking", "rank"]
