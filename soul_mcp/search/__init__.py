"""Finding entries and notes. This module is the whole interface; the index behind it can be thrown away."""

from soul_mcp.search.results import Detail, Found, Hit, Mode, Problem, Scope, Status
from soul_mcp.search.service import Search

__all__ = ["Detail", "Found", "Hit", "Mode", "Problem", "Scope", "Search", "Status"]
