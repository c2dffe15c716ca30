"""What the words of a statement show about whether it matters in every conversation."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache

from soul_mcp.search.text import english, english_profile, foreign_profile


class Kind(IntEnum):
    """Why an entry is in the profile. The value is its weight: when room is short, the heavier stay."""

    NONE = 0
    DOUBTFUL = 10
    LIKING = 30
    PREFERENCE = 60
    RULE = 100
    IDENTITY = 130
    HEALTH = 160
    MARKED = 200


@dataclass(frozen=True)
class Reading:
    """`ruled_out` says that the words speak against the profile, and not merely that none speaks for it."""

    kind: Kind = Kind.NONE
    ruled_out: bool = False
    by_someone_else: bool = False


_SENTENCE_END = r"(?<=[.!?;])\s+|(?<=[。！？])|\n"
_LABEL = r"([^\W\d_][\w.'-]*)(?: [\w.'-]+){0,2}: +"
_DECORATION = r"""^(?:[\s>"“'•]|[-*+] |\d{1,3}[.)] )+|\*\*|__|["”]\s*$"""
_FIRST_OR_SECOND_PERSON = r"(?i)\b(?:i|me|my|we|our|you|your)\b|[!?]"
# A label that is no one's name, such as "Allergies:" or "Note:".
_FILLER_LABELS = english.LABELS - {
    "todo",
    "reminder",
    "idea",
    "bug",
    "error",
    "goal",
    "task",
    "rule",
    "convention",
    "preference",
}

# The weightiest come first.
_ENGLISH_CUES = [
    (Kind.HEALTH, english_profile.HEALTH),
    (Kind.IDENTITY, english_profile.IDENTITY),
    (Kind.RULE, english_profile.RULE),
    (Kind.PREFERENCE, english_profile.PREFERENCE),
    (Kind.LIKING, english_profile.LIKING),
]
_FOREIGN_CUES = [
    (Kind.HEALTH, foreign_profile.HEALTH),
    (Kind.IDENTITY, foreign_profile.IDENTITY),
    (Kind.RULE, foreign_profile.RULE),
    (Kind.PREFERENCE, foreign_profile.PREFERENCE),
]
_ALL_CUES = sorted(_ENGLISH_CUES + _FOREIGN_CUES, reverse=True)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use, which keeps these long patterns off a hook's start."""
    return re.compile(source)


# A new entry is read when it is indexed, and again a moment later with its vector.
@lru_cache(maxsize=8)
def read(statement: str) -> Reading:
    """The weightiest thing that any sentence of the statement says."""
    text = _persons_words(pattern(_DECORATION).sub("", statement.replace("’", "'")))
    if text is None:
        return Reading(ruled_out=True, by_someone_else=True)
    readings = [_read_sentence(sentence) for sentence in sentences(text)]
    best = max(readings, key=lambda reading: reading.kind, default=Reading())
    return best if best.kind else Reading(ruled_out=any(reading.ruled_out for reading in readings))


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in pattern(_SENTENCE_END).split(text) if sentence.strip()]


def _persons_words(text: str) -> str | None:
    """The text without an opening label, or None if the label shows that someone else is speaking."""
    label = pattern(_LABEL).match(text)
    if not label:
        return text
    name, rest = label[1].lower(), text[label.end() :]
    if name in english_profile.PERSON_LABELS and label[0].count(" ") == 1:
        return re.split(r"\n(?:Assistant|A): ", rest)[0]
    if name in _FILLER_LABELS:
        return rest
    is_name = label[0].istitle() and not _kind_of(label[0].lower() + "x") and name not in english.LABELS
    if name in english.ASSISTANT_NAMES or (is_name and pattern(_FIRST_OR_SECOND_PERSON).search(rest)):
        return None
    return text


def _read_sentence(sentence: str) -> Reading:
    named = pattern(english_profile.OPENING_NAME).match(sentence)
    plain = _as_first_person(sentence, named)
    if sentence.endswith(("?", "？")) or pattern(english_profile.SOMEONE_ELSES).match(plain):
        return Reading(ruled_out=True)
    kind = _kind_of(plain)
    if kind < Kind.IDENTITY and pattern(english_profile.NEW_IDENTITY).search(sentence):
        return Reading(Kind.IDENTITY)
    if kind < Kind.HEALTH and any(pattern(cues.PASSING).search(plain) for cues in (english_profile, foreign_profile)):
        return Reading(ruled_out=True)
    return Reading(kind, ruled_out=not kind and bool(pattern(english_profile.EVENT_OR_THING).match(plain)))


def _as_first_person(sentence: str, named: re.Match[str] | None) -> str:
    if named:
        sentence = ("my" if named[0].endswith("'s") else "i") + sentence[named.end() :]
    plain = sentence.lower().rstrip(".!;")
    for short, long in english_profile.CONTRACTIONS.items():
        plain = plain.replace(short, long)
    plain = pattern(english_profile.NAMED_USER).sub("i", plain)
    plain = pattern(english_profile.THE_PERSONS).sub("my", plain)
    plain = pattern(english_profile.THE_PERSON).sub("i", plain)
    return pattern(english_profile.REPORTED).sub("", plain)


def _kind_of(plain: str) -> Kind:
    is_english = plain.isascii() and pattern(english_profile.SURELY_ENGLISH).search(plain)
    cues = _ENGLISH_CUES if is_english else _ALL_CUES
    return next((kind for kind, cue in cues if pattern(cue).search(plain)), Kind.NONE)
