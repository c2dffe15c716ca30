"""What all stages need to know about the search for one phrasing."""

from datetime import date
from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank import tuning
from soul_mcp.search.rank.matching import Matches
from soul_mcp.search.rank.query import Meaning, Phrasing
from soul_mcp.search.text import cues, dates, languages

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

# A date without a year is looked for in this many of the home's last years.
_MOST_YEARS = 30
# The rarity of a token that belongs to none of the query's words.
_LEAST_RARITY = 0.01


class Context:
    """`allowed` says which passages may be hits. A word's rarity is counted among those that are `inside`."""

    def __init__(
        self, db: Connection, view: View, vectors: "Vectors | None", phrasing: Phrasing, inside: Array, allowed: Array
    ) -> None:
        self.db, self.view, self.phrasing, self.allowed = db, view, phrasing, allowed
        meaning = phrasing.meaning
        self.tuning = tuning.NO_MODEL
        if vectors and meaning:
            self.tuning = tuning.for_model(vectors.family, languages.is_foreign(phrasing.text))
        self.matches = Matches(db, view, phrasing.words, inside, self.tuning)
        # Whether each passage was written down on purpose, not said in a conversation.
        self.is_fact = (view.speaker == 0) & (view.traits & cues.ECHO == 0)
        self.fact_count = int(np.count_nonzero(self.is_fact & inside & view.first))
        self.word_scores = self.matches.totals() * allowed
        periods = self._named_periods()
        # Whether each passage is dated in a period that the phrasing names. None if it names none.
        self.dated = self._dated_in(periods) if periods else None
        # A period that is over says where to look. "Today" or "this week" may only say when something is wanted.
        self.looks_back = any(period.last < date.today().toordinal() for period in periods)
        self.directness = self._directness()
        self.by_meaning = ByMeaning(self, vectors, meaning) if vectors and meaning else None

    def _named_periods(self) -> list[dates.Period]:
        first, last = (date.fromordinal(day).year for day in self.view.days)
        return dates.periods(self.phrasing.text, date.today(), range(max(first, last - _MOST_YEARS), last + 1))

    def _dated_in(self, periods: list[dates.Period]) -> Array:
        dated, day = np.zeros(self.view.count, bool), self.view.day
        for period in periods:
            dated |= (day >= period.first) & (day <= period.told)
        return dated

    def _directness(self) -> float:
        """From 0 to 1: how plainly some memory has the phrasing's words. If none does, words only mislead."""
        # A best match is measured against both the whole query and one word that only one record has.
        highest_rarity = np.log1p(self.matches.record_count)
        strength = self.word_scores.max() / (np.sqrt(self.matches.rarity.sum() * highest_rarity) or 1)
        if int(self.view.speaker[self.word_scores.argmax()]) in self.phrasing.names:
            strength += self.tuning.named_speaker
        return float(np.interp(strength, (self.tuning.indirect_up_to, self.tuning.direct_from), (0, 1)))


class ByMeaning:
    """The part of a search that needs the model."""

    def __init__(self, context: Context, vectors: "Vectors", meaning: Meaning) -> None:
        self.vectors, self.meaning = vectors, meaning
        # How much each of the phrasing's tokens counts.
        self.token_worth = np.sqrt((meaning.token_words * context.matches.rarity).max(1, initial=_LEAST_RARITY))
        focused = unit(self.token_worth @ meaning.tokens) * context.tuning.focus * context.directness
        # What passages are compared with. What all of them have in common is taken out of it.
        self.direction = vectors.distinctive(unit(meaning.whole + focused))


def unit(vector: Array) -> Array:
    scaled: Array = vector / (np.sqrt(vector @ vector) or 1)
    return scaled
