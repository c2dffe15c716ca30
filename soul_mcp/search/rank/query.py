"""A question, read for its terms, the people it names and what kind of answer it wants."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.text import english, passages, words

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

_MOST_TERMS = 256


class Query:
    def __init__(self, text: str, also: Sequence[str] = (), embedder: "Embedder | None" = None) -> None:
        self.text = text = " ".join([text, *also])
        said = (words.key_terms(english.THE_USER.sub(" ", text)) or words.terms(text))[:_MOST_TERMS]
        self.terms = list(dict.fromkeys(said))
        self.pairs = {pair for pair in pairwise(said) if pair[0] != pair[1]}
        self.names = {passages.name_key(word.casefold().partition("'")[0]) for word in words.split(text)[:200]} - {0}
        lower = text.lower()
        self.wants_assistant = bool(english.ASKS_FOR_ASSISTANT.search(lower))
        self.wants_past = bool(english.ASKS_ABOUT_PAST.search(lower))
        self.meaning = Meaning.of(self, embedder) if embedder and self.terms else None


@dataclass(frozen=True)
class Meaning:
    """A question as the model sees it. `terms` says, for each telling token, which terms its word has."""

    whole: Array
    tokens: Array
    terms: Array

    @classmethod
    def of(cls, query: Query, embedder: "Embedder") -> "Meaning":
        vectors = embedder.embed_query(query.text)
        column = {term: at for at, term in enumerate(query.terms)}
        terms = np.zeros((len(vectors.words), len(column)), np.float32)
        for row, word in enumerate(vectors.words):
            terms[row, [column[term] for term in words.terms(word) if term in column]] = 1
        return cls(vectors.whole, vectors.tokens, terms)
