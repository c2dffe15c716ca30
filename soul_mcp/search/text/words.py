"""Text as words: its search terms, where they stand in it, and whether two texts have the same.

Every word gives plain terms: without case or accents, stemmed by its script, and with identifiers taken apart. Scripts
without spaces give pairs of characters. In a Latin-script language other than English, a word also gives its stem in
that language, marked with the language so that it cannot match an English word by chance.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from soul_mcp.search.text import english, languages

_HAN, _HANGUL = "\u3400-\u9fff", "\uac00-\ud7af"
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{_HAN}{_HANGUL}\U00020000-\U0003134f"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# Python's \w leaves out accents and vowel signs that are characters of their own.
_MARKS = "\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0652\u0900-\u0963\u0966-\u0dff"
# As in "don't", "C++" and "C#".
_ENDING = r"(?:'[a-z]{1,2}\b|\+\+|#)?"
_WORD = re.compile(rf"[{_UNSPACED}]+|[{_EMOJI}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+{_ENDING}")
_ASCII_WORD = re.compile(rf"\w+{_ENDING}", re.A)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]")
# One Han character is often a word. So is the first syllable of a Korean word, when a particle follows it.
_WORD_OF_ONE_CHARACTER = re.compile(f"[{_HAN}]|^[{_HANGUL}]")
# The mark on the Cyrillic "й" is no accent: it makes another letter.
_ACCENTS = re.compile("[\u00ad\u0300-\u0305\u0307-\u036f\u0591-\u05c7\u0640\u064b-\u0652]|(?<![иИ])\u0306")
# Japanese writes its particles and endings in this script.
_HIRAGANA = re.compile("[\u3041-\u309f]")
_STRUCK_LETTERS = str.maketrans("đĐøØłŁı", "dDoOlLi")
_IDENTIFIER_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST_WORD, _MOST_PARTS = 64, 8

# The shortest word that is taken for a compound: in a language that forms them, and in a text of unknown language.
_COMPOUND_LETTERS, _COMPOUND_LETTERS_IF_UNKNOWN = 8, 13
_SHORTEST_PART, _LONGEST_PART = 4, 12

# Up to the next space or punctuation, so that accents and vowel signs stay with their letters.
_RUN = re.compile(r"[^\s!-/:-@\[-^`{-~\u00a1-\u00bf\u2010-\u2027\u3001-\u303f\uff01-\uff0f]+(?:\+\+|#)?")
_ANY_ACCENTS = "[\u0300-\u036f]*"
# Scripts that put no spaces between words lie at or above this character.
_FIRST_UNSPACED = "\u0e00"
_LONGEST_UNSPACED_TERM = 2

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


class SearchWord(NamedTuple):
    """One thing that a query looks for. A passage has it if it has any of `terms`, of which the plain one is first."""

    terms: tuple[str, ...]
    # It is a stop word of a language other than English.
    is_common: bool = False
    # It is a character or two of a script without spaces. Several such pieces overlap in one word.
    is_piece: bool = False


def split(text: str) -> list[str]:
    """The words of `text`, without accents but still in their case."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return [bare for word in _written_words(text) if (bare := _without_accents(word))]


def _written_words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _WORD.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


def _without_accents(word: str) -> str:
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_STRUCK_LETTERS)


def is_stop_word(word: str) -> bool:
    word = word.lower()
    return word.partition("'")[0] in english.STOP_WORDS or word.endswith("n't")


def terms(text: str) -> list[str]:
    """All the terms under which `text` is indexed."""
    written = _written_words(text)
    found = [term for word in written for term in terms_of(word)]
    language = languages.language_of(text)
    if language != "english":
        found += [term for word in written for term in _terms_in_language(word, language)]
    return found


def key_terms(text: str) -> list[str]:
    """The plain terms that say what `text` is about, in order."""
    return [term for word in _written_words(text) for term in _key_terms_of(word)]


def terms_of_substance(text: str) -> set[str]:
    """The key terms without the stop words of the text's own language, or the pieces that only hold grammar."""
    common = languages.common_words(languages.language_of(text))
    terms = {term for word in _written_words(text) if word.lower() not in common for term in _key_terms_of(word)}
    return {
        term
        for term in terms - common
        if not _HIRAGANA.search(term) and not (_UNSPACED_RUN.match(term) and common.issuperset(term))
    }


def search_words(query: str) -> list[SearchWord]:
    """What `query` looks for, in order. Stop words are left out, unless it has no other words."""
    written = _written_words(query)
    language = languages.language_of(query)
    may_be_foreign = language != "english" or not query.isascii()
    common = languages.common_words(language) if may_be_foreign else frozenset()
    found = []
    for word in [word for word in written if _key_terms_of(word)] or written:
        plain_terms = terms_of(word)
        is_unspaced = bool(_UNSPACED_RUN.match(word))
        if len(plain_terms) == 1:
            # A few words are too few to tell one language from its neighbours, so every stem is tried.
            stems = _stems_in_all_languages(word) if may_be_foreign else ()
            found.append(SearchWord((*plain_terms, *stems), word.lower() in common))
        else:
            found += [SearchWord((term,), term in common, is_unspaced) for term in plain_terms]
    return found


@lru_cache(maxsize=1 << 13)
def _key_terms_of(word: str) -> tuple[str, ...]:
    return () if is_stop_word(word) and word not in english.ACRONYMS else terms_of(word)


@lru_cache(maxsize=1 << 15)
def terms_of(word: str) -> tuple[str, ...]:
    """The plain terms of one word."""
    if _UNSPACED_RUN.match(word):
        pairs = [word[at : at + 2] for at in range(len(word) - 1)]
        return (*pairs, *_WORD_OF_ONE_CHARACTER.findall(word)) if pairs else (word,)
    if not word.endswith("n't"):
        word = word.partition("'")[0]
    word = _without_accents(word[:_LONGEST_WORD])
    parts = _IDENTIFIER_PART.findall(word) if word.isascii() else word.split("_")
    return tuple(dict.fromkeys(_plain_stem(part) for part in (word.strip("_"), *parts[:_MOST_PARTS]) if part))


def _plain_stem(word: str) -> str:
    word = word.casefold()
    return languages.stem(english.BASE_FORMS.get(word, word), languages.language_of_script(word))


def _is_latin_word(word: str) -> bool:
    return word.isalpha() and len(word) <= _LONGEST_WORD and _without_accents(word[0].casefold()).isascii()


def _marked_stem(word: str, language: str) -> str:
    return _marked(languages.stem(word.lower(), language), language)


def _marked(stem: str, language: str) -> str:
    # No word starts with a colon, so these terms never complete a half-typed word.
    return f":{language[:3]}:{_without_accents(stem)}"


@lru_cache(maxsize=1 << 10)
def _stems_in_all_languages(word: str) -> tuple[str, ...]:
    return tuple(_marked_stem(word, language) for language in languages.LATIN_LANGUAGES) if _is_latin_word(word) else ()


@lru_cache(maxsize=1 << 13)
def _terms_in_language(word: str, language: str | None) -> tuple[str, ...]:
    """The stem of `word`, and the parts that it may be a compound of."""
    if not _is_latin_word(word):
        return ()
    if language is None:
        # A very long word with no capitals inside is most likely a compound, and most likely German.
        is_compound = len(word) >= _COMPOUND_LETTERS_IF_UNKNOWN and word[1:].islower()
        return _terms_in_language(word, "german") if is_compound else ()
    stem = languages.stem(word.lower(), language)
    parts = [stem]
    if language in languages.COMPOUNDING_LANGUAGES and len(word) >= _COMPOUND_LETTERS:
        # Without a dictionary the joint is unknown, so each start and each end counts as a part.
        for length in range(_SHORTEST_PART, min(len(stem) - _SHORTEST_PART, _LONGEST_PART) + 1):
            parts += [stem[:length], stem[-length:]]
    return tuple(_marked(part, language) for part in dict.fromkeys(parts))


def word_spans(text: str, query: str) -> list[range]:
    """The ranges of `text` that match a word of the query."""
    terms = _marked_terms(query)
    spans = []
    for run in _RUN.finditer(text) if terms else ():
        for word in split(run[0]):
            if not (matching := terms.intersection(terms_of(word))):
                continue
            # In a script without spaces, a term is one or two characters of a whole phrase.
            parts = sorted(term for term in matching if len(term) <= _LONGEST_UNSPACED_TERM and term >= _FIRST_UNSPACED)
            for part in parts or [word]:
                as_written = list(re.compile(re.escape(part) + _ANY_ACCENTS).finditer(text, *run.span()))
                # A word that lost its accents is not found as it is written, so its whole run is marked.
                spans += [range(*match.span()) for match in as_written or [run]]
    return spans


@lru_cache(8)
def _marked_terms(query: str) -> frozenset[str]:
    """Common words are marked only if the query has no others."""
    searched = search_words(query)
    telling = [word for word in searched if not word.is_common]
    return frozenset(term for word in telling or searched for term in word.terms)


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
