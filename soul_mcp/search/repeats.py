"""Telling that two texts say the same, word for word."""

import re
import unicodedata

# Punctuation inside a word or a number has a meaning, as in .env, -5, 1.5 and C++, so only the rest is passed over.
_QUOTES_AND_BRACKETS = re.compile(r"""["'`´‘’‚“”„«»()\[\]¿¡]|\*\*""")
_BETWEEN_WORDS = re.compile(
    r"""[.,;:!?।؟،]+(?!\S)         # at the end of a word
    | [。，、「」『』–—]             # wherever it stands
    | (?<=[^\W\d])[-,](?=[^\W\d])  # between letters
    | (?<![\d\s])\s+-\s | ^-\s     # a dash, unless it may be a minus
    """,
    re.VERBOSE,
)
_OPENING_CHARS = 1000
_OPENING_KEY_CHARS = 200


def same_words(one: str, other: str) -> bool:
    """Whether two texts differ in nothing but case, spacing and punctuation."""
    return one == other or _bare(one) == _bare(other)


def opening_words(text: str) -> str:
    """A short start of the text that is equal for all texts with the same words."""
    return _bare(text[:_OPENING_CHARS])[:_OPENING_KEY_CHARS]


def _bare(text: str) -> str:
    # Chinese and Japanese put no space after their punctuation, which normalising would turn into ours.
    spaced = text if text.isascii() else re.sub("[！？：；，]", " ", text)
    folded = _QUOTES_AND_BRACKETS.sub("", unicodedata.normalize("NFKC", spaced).casefold())
    return " ".join(_BETWEEN_WORDS.sub(" ", folded).split()) or text
