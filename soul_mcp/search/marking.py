"""Where a query's words stand in a text, by the same idea of a word as search has."""

import functools
import re

from soul_mcp.search.text import words

# Up to the next space or punctuation, so that accents and vowel signs stay with their letters.
_RUN = re.compile(r"[^\s!-/:-@\[-^`{-~\u00a1-\u00bf\u2010-\u2027\u3001-\u303f\uff01-\uff0f]+(?:\+\+|#)?")
_ACCENTS = "[\u0300-\u036f]*"
# Scripts that put no spaces between words lie at or above this character.
_FIRST_UNSPACED = "\u0e00"
_LONGEST_UNSPACED_TERM = 2


def word_spans(text: str, query: str) -> list[range]:
    """The ranges of `text` that match a word of the query."""
    terms = _terms_of(query)
    spans = []
    for run in _RUN.finditer(text) if terms else ():
        for word in words.split(run[0]):
            if not (matching := terms.intersection(words.terms_of(word))):
                continue
            # In a script without spaces, a term is one or two characters of a whole phrase.
            parts = sorted(term for term in matching if len(term) <= _LONGEST_UNSPACED_TERM and term >= _FIRST_UNSPACED)
            for part in parts or [word]:
                as_written = list(re.compile(re.escape(part) + _ACCENTS).finditer(text, *run.span()))
                # A word that lost its accents is not found as it is written, so its whole run is marked.
                spans += [range(*match.span()) for match in as_written or [run]]
    return spans


@functools.lru_cache(8)
def _terms_of(query: str) -> frozenset[str]:
    """Common words are marked only if the query has no others."""
    searched = words.search_words(query)
    telling = [word for word in searched if not word.is_common]
    return frozenset(term for word in telling or searched for term in word.terms)
