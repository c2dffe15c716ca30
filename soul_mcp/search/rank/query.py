"""A query, read for its words, its meaning, the people and periods that it names, and the answer that it wants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.text import english, passages, words
from soul_mcp.store.date_phrases import days_named

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Only this much of a very long query is read.
_MOST_WORDS = 256
# People tell of a day's events for some days after it.
_DAYS_UNTIL_TOLD = 3
_MOST_PERIODS = 100
# Every date without a year exists in this one.
_LEAP_YEAR = (2024,)


class Query:
    """Making one runs the model, so do it before taking the index's lock."""

    def __init__(self, text: str, also: Sequence[str] = (), embedder: "Embedder | None" = None) -> None:
        self.phrasings = [Phrasing(phrasing, embedder) for phrasing in dict.fromkeys([text, *also])]


@dataclass(frozen=True)
class Meaning:
    """A phrasing as the model sees it."""

    whole: Array
    # A vector for each token that is neither punctuation nor a stop word.
    tokens: Array
    # A row for each of those tokens and a column for each of the phrasing's words. A token's 1 is shared among the
    # words that it is from.
    token_words: Array


class Phrasing:
    """One way to put the query."""

    def __init__(self, text: str, embedder: "Embedder | None") -> None:
        self.text = text
        # "Last week" says when to look. A memory that has those words is not about that week.
        named = list(islice(days_named(text, date.today(), _LEAP_YEAR), _MOST_PERIODS))
        self.names_a_period = bool(named)
        subject = _without(text, {days.phrase for days in named if days.is_relative})
        is_only_a_date = subject != text and not words.key_terms(subject)
        asked = english.THE_USER.sub(" ", subject)
        in_order = [] if is_only_a_date else words.search_words(asked)[:_MOST_WORDS]
        self.words = list(dict.fromkeys(in_order))
        self.is_empty = not (self.words or is_only_a_date)
        names = {word.casefold().partition("'")[0] for word in words.split(asked)[:_MOST_WORDS]}
        self.names = {passages.name_key(name) for name in names if name}
        self.asks_for_assistant = bool(english.ASKS_FOR_ASSISTANT.search(text.lower()))
        self.asks_about_past = bool(english.ASKS_ABOUT_PAST.search(text.lower()))
        self.meaning: Meaning | None = None
        if embedder and not self.is_empty and embedder.can_read(text):
            self.meaning = self._embed(subject, embedder)

    def _embed(self, text: str, embedder: "Embedder") -> Meaning:
        vectors = embedder.embed_query(text)
        column_of = {word.terms[0]: column for column, word in enumerate(self.words)}
        columns = {
            word: [column_of[term] for term in words.key_terms(word) if term in column_of]
            for word in set(vectors.words)
        }
        token_words = np.zeros((len(vectors.words), len(self.words)), np.float32)
        for row, word in enumerate(vectors.words):
            for column in columns[word]:
                token_words[row, column] = 1 / len(columns[word])
        return Meaning(vectors.whole, vectors.tokens, token_words)


def _without(text: str, phrases: set[str]) -> str:
    """A weekday stays, as in "can I deploy on Friday" it is the subject."""
    for phrase in sorted(phrases, key=len, reverse=True):
        if not english.WEEKDAY.search(phrase):
            text = re.sub(rf"\b{re.escape(phrase)}\b", " ", text, flags=re.IGNORECASE)
    return text


@dataclass(frozen=True)
class Period:
    """Day ordinals, ends included. What is dated after `last`, up to `told`, may still be about it."""

    first: int
    last: int
    told: int


def periods(question: str, today: date, years: range) -> list[Period]:
    """A date without a year stands for each of `years`."""
    found = []
    for days in islice(days_named(question, today, years), _MOST_PERIODS):
        first, last = days.first.toordinal() - days.slack, days.last.toordinal() + days.slack
        found.append(Period(first, last, last if days.is_relative else last + _DAYS_UNTIL_TOLD))
    return found
