"""A question, read for its terms, the people it names and what kind of answer it wants."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.text import passages, words

if TYPE_CHECKING:
    from soul_mcp.search.embedding.embedder import Embedder

_MOST_TERMS = 256
_WANTS_ASSISTANT = re.compile(
    r"\b(?:did you|have you|you(?:'ve| had)? (?:said|told|gave|wrote|\w+ed)|your (?:advice|answer|suggestion)"
    r"|assistant|summar|recap)"
)
_WANTS_PAST = re.compile(r"\b(?:used? to|before|previous|formerly|originally|earlier|first|initial|old)")
# An agent says "the user" where the person would say "I".
_THE_USER = re.compile(r"\b(?:(?:does|did|is|was|has|would) the user(?= )|the user['’]s)\b", re.I)


class Query:
    def __init__(self, text: str) -> None:
        self.text = text
        said = (words.key_terms(_THE_USER.sub(" ", text)) or words.terms(text))[:_MOST_TERMS]
        self.terms = list(dict.fromkeys(said))
        self.pairs = {pair for pair in pairwise(said) if pair[0] != pair[1]}
        self.names = {passages.name_key(word.casefold().partition("'")[0]) for word in words.split(text)[:200]} - {0}
        lower = text.lower()
        self.wants_assistant = bool(_WANTS_ASSISTANT.search(lower))
        self.wants_past = bool(_WANTS_PAST.search(lower))


@dataclass(frozen=True)
class Meaning:
    """A question as the model sees it. `terms` says, for each telling token, which terms its word has."""

    whole: Array
    tokens: Array
    terms: Array

    @classmethod
    def of(cls, query: Query, embedder: "Embedder") -> "Meaning":
        # Word by word, as the tokenizer does not say which word a token came from.
        pieces = [(token, word) for word in query.text.split()[:256] for token in embedder.tokens(word[:400])]
        vectors = embedder.run([token for token, _ in pieces])
        telling = [at for at, (token, _) in enumerate(pieces[: len(vectors) - 2]) if embedder.tells(token)]
        column = {term: at for at, term in enumerate(query.terms)}
        terms = np.zeros((len(telling), len(column)), np.float32)
        for row, at in enumerate(telling):
            terms[row, [column[term] for term in words.terms(pieces[at][1]) if term in column]] = 1
        whole = vectors.mean(0)
        return cls(whole / np.linalg.norm(whole), vectors[1:][telling], terms)
