"""From the entries that have a weight to the profile: their order, their lines that matter, and no repeats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from soul_mcp.search.profile import statements
from soul_mcp.search.profile.wording import Kind, pattern, read
from soul_mcp.search.results import Hit
from soul_mcp.search.text import english_profile, foreign_profile, words

# The lines of a list are shown in groups of about this size, so that a part of a long list can fit.
_GROUP_CHARS = 400
# A marked entry can be of any length. One longer than this does not fit a profile anyway.
_READ_CHARS = 4_000
# A general question about the person is short.
_QUESTION_CHARS, _QUESTION_WORDS = 200, 8
# A sentence's first clause says what it is about, and the rest adds to that.
_FIRST_CLAUSE_END = r"[,;(]|\. | [-–—] | (?:instead of|rather than|because) "


@dataclass(frozen=True)
class Selection:
    """`entries` come most vital first. `repeats` gives, for each entry left out as a repeat, the id that says it."""

    entries: list[Hit]
    repeats: dict[str, str]


def select_profile(candidates: Sequence[Hit]) -> Selection:
    """`candidates` are the entries that have a weight. Those of equal weight come newest first, and stay so."""
    names = {name for hit in candidates if hit.weight >= Kind.IDENTITY for name in _own_names(hit.text)}
    parts = [part for hit in candidates for part in _parts(hit) if not _is_of_someone_else(part, names)]
    parts.sort(key=lambda part: -part.weight)
    return _without_repeats(parts)


def is_personal(hit: Hit) -> bool:
    """Whether an entry of the profile is about the person's health or identity, which no project changes."""
    if hit.weight == Kind.MARKED:
        return tells_of_person(hit.text)
    return hit.weight >= Kind.IDENTITY and statements.is_one_statement(hit.text)


def tells_of_person(text: str) -> bool:
    """Whether the wording of a text shows that it is about the person's health or identity."""
    return statements.is_one_statement(text) and read(text).kind >= Kind.IDENTITY


def asks_about_person(query: str) -> bool:
    """Whether a query asks for all that is known of the person, and for nothing in particular."""
    query = query[:_QUESTION_CHARS].lower().replace("’", "'")
    asked = set(words.split(query))
    if asked <= english_profile.GENERAL_QUESTION_WORDS:
        return bool(asked & english_profile.PERSON_WORDS)
    return len(asked) <= _QUESTION_WORDS and bool(pattern(foreign_profile.ASKS_ABOUT_PERSON).search(query))


def _parts(hit: Hit) -> Iterator[Hit]:
    """The entry itself, or of a list or a long text the statements that matter, grouped by weight and title."""
    if hit.weight == Kind.MARKED or statements.is_one_statement(hit.text):
        yield hit
        return
    groups: dict[tuple[Kind, str], list[str]] = {}
    for statement in statements.that_matter(hit.text):
        texts = groups.setdefault((statement.kind, statement.title), [])
        if texts and len(texts[-1]) + len(statement.text) < _GROUP_CHARS:
            texts[-1] += "\n" + statement.text
        else:
            texts.append(f"{statement.title}:\n{statement.text}" if statement.title else statement.text)
    for (kind, _), texts in groups.items():
        yield from (replace(hit, text=text, excerpt=text != hit.text, weight=int(kind)) for text in texts)


def _own_names(text: str) -> list[str]:
    return [
        name
        for found in pattern(english_profile.OWN_NAME).finditer(text, 0, _READ_CHARS)
        for name in found.groups()
        if name
    ]


def _is_of_someone_else(hit: Hit, own_names: set[str]) -> bool:
    """A named subject is the person, unless the person is known by another name. Anyone's allergy may matter."""
    named = own_names and hit.weight < Kind.HEALTH and pattern(english_profile.OPENING_NAME).match(hit.text)
    return bool(named and not any(name.startswith(named[1]) or named[1].startswith(name) for name in own_names))


def _without_repeats(hits: list[Hit]) -> Selection:
    """An entry is a repeat if an earlier one has the same gist, or if any other opens with all that it says."""
    said_by: dict[tuple[str, ...], Hit] = {}
    gists = [_gist(hit.text) for hit in hits]
    for hit, gist in zip(hits, gists, strict=True):
        said_by.setdefault(gist, hit)
    for gist, hit in list(said_by.items()):
        opening = _gist(pattern(_FIRST_CLAUSE_END).split(hit.text[:_READ_CHARS], maxsplit=1)[0])
        shorter = said_by.get(opening) if opening != gist and "\n" not in hit.text else None
        if shorter and shorter.weight <= hit.weight:
            said_by[opening] = hit
    shown_as = [(hit, said_by[gist]) for hit, gist in zip(hits, gists, strict=True)]
    repeats = {hit.id: other.id for hit, other in shown_as if hit.id != other.id and not hit.excerpt}
    return Selection([hit for hit, other in shown_as if hit is other], repeats)


def _gist(text: str) -> tuple[str, ...]:
    """The stems without filler words. Their order is kept, as "tabs over spaces" is not "spaces over tabs"."""
    if len(text) > _READ_CHARS:
        return (text,)
    plain = [word for word in words.split(text.lower()) if word not in english_profile.FILLER_WORDS]
    return tuple(words.terms_of(word)[0] for word in plain if words.terms_of(word)) or (text,)
