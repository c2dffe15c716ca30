"""Which language a text is in, and the stemmers of the languages that search knows."""

import functools
import re
from collections import Counter, defaultdict

import Stemmer
import stop_words

from soul_mcp.search.text import english

# Languages in Latin letters that have both a Snowball stemmer and a list of stop words.
LATIN_LANGUAGES = (
    *("spanish", "portuguese", "french", "german", "italian", "dutch", "polish", "turkish", "indonesian"),
    *("swedish", "danish", "norwegian", "finnish", "czech", "hungarian", "romanian", "catalan"),
)
# These write a compound as one word.
COMPOUNDING_LANGUAGES = frozenset({"german", "dutch", "swedish", "danish", "norwegian", "finnish", "hungarian"})
# Outside the Latin script, a word's first letter tells which stemmer it needs.
_SCRIPTS = (
    ("\u0370", "\u03ff", "greek"),
    ("\u0400", "\u04ff", "russian"),
    ("\u0530", "\u058f", "armenian"),
    ("\u0600", "\u06ff", "arabic"),
    ("\u0900", "\u097f", "hindi"),
    ("\u0b80", "\u0bff", "tamil"),
)
_OTHER_STOP_LISTS = ("russian", "ukrainian", "greek", "arabic", "hebrew", "hindi", "chinese", "japanese", "korean")

# A text's language is judged from this many of its first characters.
_SAMPLE_CHARS = 400
# A word of prose stands between spaces or punctuation. Parts of paths, flags and identifiers do not.
_PROSE_WORD = re.compile(r"(?<![\w./\\@$=-])[^\W\d_]{2,}(?![\w/\\(=]|\.\w)")
_LINE_OF_CODE = re.compile(r"^.*[={}].*$", re.M)
_LATIN_LETTER = re.compile("[a-zA-Z\u00c0-\u024f\u1e00-\u1eff]")
_OTHER_LETTER = re.compile("[\u0370-\u1dff\u1f00-\u1fff]")
# One of these characters is a syllable or a word, so it counts as several letters.
_SYLLABLE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LETTERS_IN_SYLLABLE = 3
# A text is plainly foreign with this many foreign stop words and accented words, if they are this share of its words.
_FOREIGN_SIGNS, _FOREIGN_SHARE = 2, 0.2
# A text is plainly English with this many different telltale words, or if they are this share of its words.
_TELLTALES, _TELLTALE_SHARE = 3, 0.12


def is_foreign(text: str) -> bool:
    """Whether `text` is plainly not English. Code, names and a borrowed word or two are not enough."""
    sample = text[:_SAMPLE_CHARS]
    if not sample.isascii():
        other = len(_OTHER_LETTER.findall(sample)) + _LETTERS_IN_SYLLABLE * len(_SYLLABLE.findall(sample))
        if other > max(len(_LATIN_LETTER.findall(sample)) / 2, _LETTERS_IN_SYLLABLE):
            return True
    if _is_plainly_english(sample):
        return False
    written = set(_PROSE_WORD.findall(_LINE_OF_CODE.sub("", sample)))
    words = {word.lower() for word in written}
    language = _likeliest(words)
    stop_words_there = {word for word in words if language in _languages_by_stop_word().get(word, ())}
    accented = [word for word in written if word.islower() and not word.isascii()]
    signs = len(stop_words_there) + len(accented) + ("¿" in sample)
    only_english = words & english.STOP_WORDS - stop_words_there
    return signs >= max(_FOREIGN_SIGNS, _FOREIGN_SHARE * len(words)) and signs > 2 * len(only_english)


def language_of(text: str) -> str | None:
    """English or one of `LATIN_LANGUAGES`, whichever has the most stop words in `text`. None if none has any."""
    sample = text[:_SAMPLE_CHARS]
    return "english" if _is_plainly_english(sample) else _likeliest(set(_PROSE_WORD.findall(sample.lower())))


def _is_plainly_english(sample: str) -> bool:
    """A quick test that settles most English text."""
    words = sample.lower().split()
    telltales = len(english.TELLTALE_WORDS.intersection(words))
    return sample.isascii() and telltales >= min(_TELLTALES, max(len(words) * _TELLTALE_SHARE, 1))


def _likeliest(words: set[str]) -> str | None:
    languages = _languages_by_stop_word()
    in_english = len(words & english.STOP_WORDS)
    others = languages.keys() & words
    if others - english.STOP_WORDS:
        votes = Counter(language for word in others for language in languages[word])
        language = max(LATIN_LANGUAGES, key=votes.__getitem__)
        if votes[language] > in_english:
            return language
    return "english" if in_english else None


@functools.cache
def _languages_by_stop_word() -> dict[str, list[str]]:
    languages = defaultdict(list)
    for language in LATIN_LANGUAGES:
        for word in set(stop_words.get_stop_words(language, cache=False)):
            languages[word].append(language)
    return dict(languages)


@functools.cache
def common_words(language: str | None) -> frozenset[str]:
    """The stop words of `language` and of the other scripts. The lists are generous: some of their words matter."""
    lists = (*_OTHER_STOP_LISTS, language) if language in LATIN_LANGUAGES else _OTHER_STOP_LISTS
    return frozenset(word for name in lists for word in stop_words.get_stop_words(name, cache=False))


def language_of_script(word: str) -> str:
    """The language whose stemmer is used for `word` when nothing else is known."""
    if word.isascii():
        return "english"
    return next((language for first, last, language in _SCRIPTS if first <= word[0] <= last), "english")


def stem(word: str, language: str) -> str:
    return str(_stemmer(language).stemWord(word)) or word


@functools.cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)
