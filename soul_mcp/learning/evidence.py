"""Checking that a quote is the person's own words in a turn."""

import re

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.learning import pastes
from soul_mcp.search import key_terms

# A quote of at least this length that also stands in the assistant's last answer was copied from there.
_COPIED_CHARS = 60
# Models straighten quotation marks and dashes when they copy.
_PLAIN_MARKS = str.maketrans("‘’“”–—\u00a0", "''\"\"-- ")


def own_quote(quote: str, fact: str, prompt: str, answer_before: str) -> str:
    """The quote as it stands in the prompt. Raises InvalidArgument if it is no evidence for the fact."""
    pieces = pastes.split(prompt)
    own_words = pastes.own_words(pieces)
    found = next((words for piece in pieces if not piece.pasted and (words := _find(quote, piece.text))), None)
    if found is None and _find(quote, prompt):
        raise InvalidArgument("`quote` reaches into a paste, which is not the person's own words. Leave it out.")
    if found is None:
        raise InvalidArgument("`quote` does not stand in that turn. Copy whole words from its `text`, with no gaps.")
    terms = set(key_terms(found))
    if not terms and found.strip(".!") != own_words.strip(".!"):
        raise InvalidArgument("`quote` says nothing by itself. Quote the words that show the fact.")
    if len(found) >= _COPIED_CHARS and _find(found, answer_before):
        raise InvalidArgument("`quote` repeats the assistant's words, which are no evidence. Leave it out.")
    pasted_terms = {term for piece in pieces if piece.pasted for term in key_terms(piece.text)}
    fact_terms, own_terms = set(key_terms(fact)), set(key_terms(own_words))
    if len((fact_terms & pasted_terms) - own_terms) > max(len(fact_terms & own_terms), 1):
        raise InvalidArgument("`text` is taken from a paste, which is not the person's own words. Leave it out.")
    return found


def _find(quote: str, text: str) -> str | None:
    """The words of `text` that `quote` copies, whatever their case and spacing."""
    words = quote.translate(_PLAIN_MARKS).split()
    # Only letters of the Latin alphabet mark a word's edge here, since some scripts have no spaces.
    pattern = r"(?<![a-z\d](?=[a-z\d]))" + r"\s++".join(map(re.escape, words)) + r"(?!(?<=[a-z\d])[a-z\d])"
    match = re.search(pattern, text.translate(_PLAIN_MARKS), re.IGNORECASE)
    return text[match.start() : match.end()] if match else None
