"""Finding entries and notes. This module is the whole interface; the index behind it can be thrown away."""

from soul_mcp.search.judges import telling
from soul_mcp.search.judges.profile import (
    Kind,
    is_one_statement,
    kind_in,
    kind_of,
    lines_of,
    named_subject,
    weight_of,
    with_line_mark,
)
from soul_mcp.search.results import (
    FACTS,
    RECORD_DAYS,
    SOURCES,
    Detail,
    Facets,
    Found,
    Hit,
    Listing,
    Mode,
    Page,
    Problem,
    Scope,
    Similar,
    Status,
    is_fact,
)
from soul_mcp.search.service import Search
from soul_mcp.search.text.cues import about_whom, is_steering
from soul_mcp.search.text.words import key_terms, same_words, terms_of_substance, word_spans

__all__ = [
    "FACTS",
    "RECORD_DAYS",
    "SOURCES",
    "Detail",
    "Facets",
    "Found",
    "Hit",
    "Kind",
    "Listing",
    "Mode",
    "Page",
    "Problem",
    "Scope",
    "Search",
    "Similar",
    "Status",
    "about_whom",
    "is_fact",
    "is_one_statement",
    "is_steering",
    "key_terms",
    "kind_in",
    "kind_of",
    "lines_of",
    "named_subject",
    "same_words",
    "telling",
    "terms_of_substance",
    "weight_of",
    "with_line_mark",
    "word_spans",
]
