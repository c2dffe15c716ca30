"""How a kind of credential is found, and how it is told from a name, a reference or a placeholder."""

import re
from collections.abc import Callable
from typing import NamedTuple

_LONGEST_WORD = 16
_WORD_SHARE = 0.65
_WORD = r"[A-Z]?[a-z]{2,15}(?![a-z])"
_SHORT_WORD = r"(?:^(?:on|is|to|my|db)|(?<=[a-z]{3})(?:Id|On|Is|To|Of|By|In|At|As|Up|Or|Db))(?=[A-Z]|$)"
_PLACEHOLDER = r"""(?x)
      \$[{(] | \$[A-Z_][A-Z0-9_]*$ | \$[a-z_]+$ | \$env: | %\w+%$ | %[sdvq]$ | %\( | \#?\{ | [<\[(] | @\w+@$ | __\w+__$
    | (?i: (?:your|insert|enter|replace|todo) (?:[\W_]|pass|secret|token|api|key|$) | .*[_-]here$ | .*(?:\.\.\.|…)$
         | (?:x{3,}|[\W_]+)$
         | (?:pass(?:word|wd|phrase)?|pwd?|secret|token|redacted|hidden|masked|placeholder|example|value)$
         | (?:none|null|nil|undefined|true|false|yes|no|on|off|str|string|required|optional|unset|empty)\??$
         | (?:(?:en|dis)abled|always|never|1password|argon2\w*|pbkdf2|sha-?\d+|md5)\W*$ )
    | (?:[A-Z]+_)+(?:PASS(?:WORD)?|PWD|SECRET|TOKEN|KEY)$
"""


class Shape(NamedTuple):
    """`pattern` is verbose, and its group `secret` is what is masked if `is_secret` agrees.

    It is compiled and run only on a text that holds one of `clues`, which are in lower case. It must take no more
    than linear time, so its repeats are bounded or possessive.
    """

    clues: tuple[str, ...]
    pattern: str
    is_secret: Callable[[re.Match[str]], bool]


def is_placeholder(value: str) -> bool:
    """Whether this is a variable, a blank to fill in, or a word that says there is no value."""
    return bool(re.match(_PLACEHOLDER, value))


def reads_as_words(value: str) -> bool:
    """True for names such as dashboard-redesign-v2 and validatesUserInput, and hardly ever for random characters."""
    words = 0
    for part in re.split(r"[-_./ ]+", value):
        if re.fullmatch(r"\d{0,8}|\d{8}T\d{4,6}Z?|[A-Za-z]{1,2}\d{0,2}|[a-z]\d\d?[a-z]", part):
            continue
        found = _words_in(part.lower() if part.isupper() else part)
        if not found:
            return False
        words += found
    return words >= 2


def is_mostly_words(value: str) -> bool:
    """A looser test than `reads_as_words`, which lets names such as rust_openssl.hpke.Ed25519Signer pass."""
    words = re.findall(r"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])[A-Z]{4,}(?![A-Za-z0-9])", value)
    letters = sum(len(word) for word in words if len(word) <= _LONGEST_WORD and _can_be_said(word))
    return letters > _WORD_SHARE * len(re.sub(r"[\W_]", "", value))


def _words_in(part: str) -> int:
    """How many words a run of letters and digits is made of. 0 unless it is all words, with a number or acronym."""
    part = re.sub(_SHORT_WORD, "", part)
    words = re.findall(_WORD, part)
    rest = re.sub(_WORD, " ", part).split()
    if not words or len(rest) > 1 or not re.fullmatch(r"\d{0,4}|[A-Z]{1,5}\d?|V\d", "".join(rest)):
        return 0
    letters = sum(map(len, words))
    is_abbreviation = len(words) == 1 and letters <= 5
    if not is_abbreviation and (letters < 4 * len(words) or not all(map(_can_be_said, words))):
        return 0
    # Without capitals, digits alone do not show where a word ends.
    return 1 if part.islower() else len(words)


def _can_be_said(word: str) -> bool:
    return bool(re.search("[aeiouy]", word, re.I)) and not re.search(r"(?i)[^aeiouy]{5}|q[^ul]|(.)\1\1", word)
