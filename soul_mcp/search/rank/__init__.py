"""From a question to its hits, best first."""

from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.stages import Ranked, rank

__all__ = ["Query", "Ranked", "rank"]
