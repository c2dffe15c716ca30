"""The one reader of dates: in headings, front matter, file names, options, questions and imports."""

from soul_mcp.store.dates.options import parse_when
from soul_mcp.store.dates.stamps import localize, parse_time

__all__ = ["localize", "parse_time", "parse_when"]
