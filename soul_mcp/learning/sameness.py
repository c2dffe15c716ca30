"""Telling a forgotten fact in other words from a new fact that only resembles it."""

import re

from soul_mcp.learning.evidence import terms_of
from soul_mcp.search import about_whom, english_talk

# A fact that has this share of another's words may be that fact in other words.
_SAME_SHARE = 0.8
# A number, or a word with a capital that does not start the text.
_NAME_OR_NUMBER = re.compile(r"\d+|(?<= )[A-Z]\w*")
_DATE_OF_SAYING = re.compile(r"(?:as of |\()\d{4}-\d\d-\d\d", re.IGNORECASE)
_NEGATION = re.compile(english_talk.NEGATION, re.IGNORECASE)


class KnownFact:
    def __init__(self, text: str) -> None:
        self._text = _DATE_OF_SAYING.sub("", text)
        self._terms = terms_of(self._text)

    def restated_by(self, text: str, quote: str) -> bool:
        terms, quoted = terms_of(text), terms_of(quote)
        # A quote may hold two facts, so it counts only if the text takes nothing else from it.
        has_its_words = self._is_in(terms) or (self._is_in(terms | quoted) and terms & quoted <= self._terms)
        return has_its_words and not self._differs_from(text, terms)

    def _is_in(self, terms: set[str]) -> bool:
        return len(self._terms) > 1 and len(self._terms & terms) >= _SAME_SHARE * len(self._terms)

    def _differs_from(self, text: str, terms: set[str]) -> bool:
        """Whether the text has another name or number, is about someone else, or says the opposite."""
        other_value = _values(self._text) - terms and _values(text) - self._terms
        someone_else = terms_of(about_whom(text) or about_whom(f"my {text}")) - self._terms
        opposite = bool(_NEGATION.search(text)) != bool(_NEGATION.search(self._text))
        return bool(other_value or someone_else or opposite)


def _values(text: str) -> set[str]:
    return terms_of(" ".join(_NAME_OR_NUMBER.findall(text)))
