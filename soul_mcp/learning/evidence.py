"""Checking that a quote is the person's own words in a turn."""

import functools
import itertools
import re
import unicodedata
from bisect import bisect_right

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.learning import pastes
from soul_mcp.search import is_steering, key_terms

# A quote of at least this length that also stands in the assistant's last answer was copied from there.
_COPIED_CHARS = 60
# When they copy, models straighten quotation marks and dashes, and leave out the marks of emphasis and code.
_PLAIN_MARKS = str.maketrans('‘’‚´“”„«»"–—‐−', "''''''''''----", "*`")
# They also wrap a quote in quotation marks, and end it as a sentence.
_AROUND_A_QUOTE = " '.,;:!?。、"
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def own_quote(quote: str, fact: str, prompt: str, answer_before: str) -> str:
    """The quote as it stands in the prompt. Raises InvalidArgument if it is no evidence for the fact."""
    pieces = pastes.split(prompt)
    own_words = pastes.own_words(pieces)
    found = next((words for piece in pieces if not piece.pasted and (words := _find(quote, piece.text))), None)
    if found is None and _find(quote, prompt):
        raise InvalidArgument("`quote` reaches into a paste, which is not the person's own words. Leave it out.")
    if found is None:
        raise InvalidArgument("`quote` does not stand in that turn. Copy whole words from its `text`, with no gaps.")
    if not key_terms(found) and not is_steering(own_words) and found.strip(".!") != own_words.strip(".!"):
        raise InvalidArgument("`quote` says nothing by itself. Quote the words that show the fact.")
    if len(found) >= _COPIED_CHARS and _find(found, answer_before):
        raise InvalidArgument("`quote` repeats the assistant's words, which are no evidence. Leave it out.")
    pasted_terms = {term for piece in pieces if piece.pasted for term in terms_of(piece.text)}
    # A fact's date comes from its turn, though the same numbers may stand in a pasted log.
    fact_terms, own_terms = terms_of(_DATE.sub(" ", fact)), terms_of(own_words)
    if len((fact_terms & pasted_terms) - own_terms) > max(len(fact_terms & own_terms), 1):
        raise InvalidArgument("`text` is taken from a paste, which is not the person's own words. Leave it out.")
    return found


def terms_of(text: str) -> set[str]:
    # A model writes "the user" where the person says "I".
    return set(key_terms(text)) - {"user"}


def _find(quote: str, text: str) -> str | None:
    """The words of `text` that `quote` copies, whatever their case, spacing and style of punctuation."""
    plain_quote = "".join(map(_plain, quote))
    plain_characters = list(map(_plain, text))
    plain_text = "".join(plain_characters)
    for wanted in (plain_quote, plain_quote.strip(_AROUND_A_QUOTE)):
        words = r"\s++".join(map(re.escape, wanted.split()))
        # Only letters of the Latin alphabet mark a word's edge here, since some scripts have no spaces.
        if words and (match := re.search(rf"(?<![a-z\d](?=[a-z\d])){words}(?!(?<=[a-z\d])[a-z\d])", plain_text)):
            ends = list(itertools.accumulate(map(len, plain_characters)))
            return text[bisect_right(ends, match.start()) : bisect_right(ends, match.end() - 1) + 1]
    return None


@functools.lru_cache(maxsize=1 << 13)
def _plain(character: str) -> str:
    """The form in which a character is compared. It is empty for an invisible one."""
    if unicodedata.category(character) == "Cf":
        return ""
    return unicodedata.normalize("NFKD", character.translate(_PLAIN_MARKS).casefold())
