"""Marking the words of a text that a search matched, by the search's own idea of a word."""

import re
from collections.abc import Iterator, Set
from itertools import groupby

from markupsafe import Markup

from soul_mcp.search.text import words

# Up to the next space or punctuation, so that accents and vowel signs stay with their letters.
_RUN = re.compile(r"[^\s!-/:-@\[-^`{-~\u00a1-\u00bf\u2010-\u2027\u3001-\u303f\uff01-\uff0f]+(?:\+\+|#)?")
_ACCENTS = "[\u0300-\u036f]*"


def terms_of(query: str) -> frozenset[str]:
    return frozenset(words.key_terms(query) or words.terms(query))


def spans(text: str, terms: Set[str]) -> Iterator[range]:
    for run in _RUN.finditer(text) if terms else ():
        for word in words.split(run[0]):
            if found := [term for term in words.terms_of(word) if term in terms]:
                # In a script without spaces, a term is one or two characters of a whole phrase.
                for piece in [term for term in found if len(term) <= 2 and term >= "\u0e00"] or [word]:
                    written = re.compile(re.escape(piece) + _ACCENTS).finditer(text, *run.span())
                    # A word that lost its accents is not found as written.
                    yield from (range(*match.span()) for match in list(written) or [run])


def marked(text: str, terms: Set[str]) -> Markup | str:
    inside = {at for span in spans(text, terms) for at in span}
    if not inside:
        return text
    pieces = []
    for is_marked, group in groupby(range(len(text)), inside.__contains__):
        piece = "".join(text[at] for at in group)
        pieces.append(Markup("<mark>{}</mark>").format(piece) if is_marked else piece)
    return Markup().join(pieces)
