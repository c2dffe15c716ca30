"""What every stage of one search needs."""

from datetime import date
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank import tuning
from soul_mcp.search.rank.matching import Matches
from soul_mcp.search.rank.query import Meaning, Query
from soul_mcp.search.text import dates

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors


class Context:
    def __init__(
        self,
        db: Connection,
        view: View,
        vectors: "Vectors | None",
        query: Query,
        inside: Array,
        allowed: Array,
        unasked: bool,
    ) -> None:
        self.db, self.view, self.query, self.allowed, self.unasked = db, view, query, allowed, unasked
        self.vectors = vectors if query.meaning else None
        self.tuning = tuning.ENGLISH if self.vectors else tuning.NO_MODEL
        self.matches = Matches(db, view, query.terms, inside)
        self.dated = None if unasked else self._named_dates()

    def _named_dates(self) -> Array | None:
        first, last = (date.fromordinal(day).year for day in self.view.days)
        periods = dates.periods(self.query.text, date.today(), range(max(first, last - 30), last + 1))
        if not periods:
            return None
        day = self.view.day
        inside: Array = np.logical_or.reduce([(day >= period.first) & (day <= period.told) for period in periods])
        return inside

    def token_worth(self, meaning: Meaning) -> Array:
        worth: Array = np.sqrt((meaning.terms * self.matches.rarity).max(1, initial=0.01))
        return worth

    def direction(self, vectors: "Vectors", meaning: Meaning) -> Array:
        worth = self.token_worth(meaning)
        asked = worth @ meaning.tokens if len(worth) else meaning.whole
        return vectors.distinctive(asked / np.linalg.norm(asked))
