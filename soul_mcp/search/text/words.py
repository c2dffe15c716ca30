"""Text as search terms: folded, stemmed, identifiers taken apart, scripts without spaces in pairs."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_PICTURES = "\u2600-\u27bf\U0001f300-\U0001faff"
# Python's \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(
    rf"[{_UNSPACED}]+|[{_PICTURES}]|(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+(?:'[a-z]{{1,2}}\b|\+\+|#)?"
)
_ASCII_WORD = re.compile(r"\w+(?:'[a-z]{1,2}\b|\+\+|#)?", re.A)
_ACCENTS = re.compile("[\u00ad\u0300-\u036f\u0591-\u05c7\u064b-\u0652\ufe0f]")
_PLAIN = str.maketrans("đĐøØłŁı’", "dDoOlLi'")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LONGEST = 64
_ENGLISH, _RUSSIAN = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)

_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk drive/drove/driven
    eat/ate/eaten fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown foot/feet
    forget/forgot/forgotten get/got/gotten give/gave/given go/went/gone grow/grew/grown hear/heard hide/hid/hidden
    hold/held keep/kept know/knew/known lead/led learn/learnt leave/left lend/lent lose/lost make/made man/men
    mean/meant meet/met mouse/mice pay/paid person/people ride/rode/ridden run/ran say/said see/saw/seen sell/sold
    send/sent shoot/shot sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood
    steal/stole/stolen swim/swam/swum take/took/taken teach/taught tell/told think/thought throw/threw/thrown
    tooth/teeth understand/understood wake/woke/woken wear/wore/worn win/won woman/women write/wrote/written
    """.split()  # noqa: SIM905
    for form in forms.split("/")
}

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by can
    could did do does doing during each for from had has have having he her here hers herself him himself his how
    i if in into is it its itself just kind many me might more most much my myself no nor not of off on once only
    or other our ours out over own please same she should so some such than that the their theirs them then there
    these they this those through to too type under until up us very was we were what when where which while who
    whom whose why will with would you your yours
    """.split()  # noqa: SIM905
)


def split(text: str) -> list[str]:
    """The words of `text`, without accents but still in their case."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(unicodedata.normalize("NFC", bare).translate(_PLAIN))


def is_stop_word(word: str) -> bool:
    word = word.lower()
    return word.partition("'")[0] in STOP_WORDS or word.endswith("n't")


def terms(text: str) -> list[str]:
    return [term for word in split(text) for term in terms_of(word)]


def key_terms(text: str) -> list[str]:
    """The terms that say what `text` is about. An acronym such as IT or US is no stop word."""
    return [term for word in split(text) for term in _key_terms_of(word)]


@lru_cache(maxsize=1 << 13)
def _key_terms_of(word: str) -> tuple[str, ...]:
    return () if is_stop_word(word) and word not in ("IT", "US", "WHO") else terms_of(word)


@lru_cache(maxsize=1 << 15)
def terms_of(word: str) -> tuple[str, ...]:
    if re.match(f"[{_UNSPACED}]", word):
        pairs = [word[at : at + 2] for at in range(len(word) - 1)]
        # One Han character is often a word; one letter of the other scripts is not.
        return (*pairs, *re.findall("[\u3400-\u9fff]", word)) if pairs else (word,)
    if not word.endswith("n't"):
        word = word.partition("'")[0]
    word = word[:_LONGEST]
    parts = _PART.findall(word) if word.isascii() else word.split("_")
    whole = word.strip("_")
    return tuple(dict.fromkeys(_stem(part) for part in (whole, *parts[:8]) if part))


def _stem(word: str) -> str:
    word = word.casefold()
    stemmer = _RUSSIAN if "а" <= word[0] <= "я" else _ENGLISH
    return str(stemmer.stemWord(_IRREGULAR.get(word, word)))


def tag_term(tag: str) -> str:
    """Tags share the table of terms, under a prefix that no word has."""
    return "#" + unicodedata.normalize("NFC", tag).casefold().lstrip("#")
