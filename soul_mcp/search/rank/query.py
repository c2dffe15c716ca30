"""A query, read for its words, its meaning, the people that it names and the kind of answer that it wants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.text import english, passages, words
from soul_mcp.store.dates import days_named

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

# Only this much of a very long query is read.
_MOST_WORDS = 256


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
    # A row for each of those tokens and a column for each of the phrasing's words: 1 if the token is from that word.
    token_words: Array


class Phrasing:
    """One way to put the query."""

    def __init__(self, text: str, embedder: "Embedder | None") -> None:
        self.text = text
        # "Last week" says when to look. A memory that has those words is not about that week.
        subject = _without_relative_dates(text)
        is_only_a_date = subject != text and not words.key_terms(subject)
        asked = english.THE_USER.sub(" ", subject)
        in_order = [] if is_only_a_date else words.search_words(asked)[:_MOST_WORDS]
        self.words = list(dict.fromkeys(in_order))
        self.is_empty = not (self.words or is_only_a_date)
        plain_terms = [word.terms[0] for word in in_order]
        self.adjacent_terms = {(first, second) for first, second in pairwise(plain_terms) if first != second}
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
            token_words[row, columns[word]] = 1
        return Meaning(vectors.whole, vectors.tokens, token_words)


def _without_relative_dates(text: str) -> str:
    """A weekday stays, as in "can I deploy on Friday" it is the subject."""
    phrases = {days.phrase for days in days_named(text, date.today(), range(0)) if days.is_relative}
    for phrase in sorted(phrases, key=len, reverse=True):
        if not english.WEEKDAY.search(phrase):
            text = re.sub(rf"\b{re.escape(phrase)}\b", " ", text, flags=re.IGNORECASE)
    return text
