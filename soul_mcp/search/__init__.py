"""Finding entries and notes. This module is the whole interface; the index behind it can be thrown away."""

from soul_mcp.search.judges import telling
from soul_mcp.search.marking import word_spans
from soul_mcp.search.profile.selection import Selection, asks_about_person, is_personal, select_profile, tells_of_person
from soul_mcp.search.repeats import same_words
from soul_mcp.search.results import (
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
    Status,
)
from soul_mcp.search.service import Search
from soul_mcp.search.text.cues import about_whom
from soul_mcp.search.text.prompts import is_steering, lays_down_rule
from soul_mcp.search.text.words import key_terms, terms_of_substance

__all__ = [
    "RECORD_DAYS",
    "SOURCES",
    "Detail",
    "Facets",
    "Found",
    "Hit",
    "Listing",
    "Mode",
    "Page",
    "Problem",
    "Scope",
    "Search",
    "Selection",
    "Status",
    "about_whom",
    "asks_about_person",
    "is_personal",
    "is_steering",
    "key_terms",
    "lays_down_rule",
    "same_words",
    "select_profile",
    "telling",
    "tells_of_person",
    "terms_of_substance",
    "word_spans",
]
