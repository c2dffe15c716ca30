"""The one reader of dates: in headings, front matter, file names, options, questions and imports.

ISO dates are read by the standard library. dateutil is imported only when another form turns up.
"""

from soul_mcp.store.dates.options import parse_ahead, parse_when
from soul_mcp.store.dates.phrases import Days, days_named
from soul_mcp.store.dates.written import (
    WrittenDate,
    date_at_start,
    day_comes_first,
    day_of,
    find_date,
    localize,
    parse_day_or_time,
    parse_time,
    stamp,
)

__all__ = [
    "Days",
    "WrittenDate",
    "date_at_start",
    "day_comes_first",
    "day_of",
    "days_named",
    "find_date",
    "localize",
    "parse_ahead",
    "parse_day_or_time",
    "parse_time",
    "parse_when",
    "stamp",
]
