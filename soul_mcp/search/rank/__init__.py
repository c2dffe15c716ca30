"""From a query to its hits, best first. `stages.py` is the place to start reading."""

from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.stages import rank
from soul_mcp.search.rank.supersede import Ranked

__all__ = ["Query", "Ranked", "rank"]
