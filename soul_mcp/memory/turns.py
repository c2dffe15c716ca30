"""The turns of a conversation, whether recorded, captured or imported."""

import functools
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from soul_mcp.search import Hit, is_steering, key_terms
from soul_mcp.store import layout, sentences
from soul_mcp.store.dates import parse_time
from soul_mcp.store.entries import Entry, split_speaker
from soul_mcp.store.trash import Forgotten

Speaker = Literal["User", "Assistant"]

# The kinds of entry, as `Scope.sources` names them, that the hook writes.
HOOK_SOURCES = ("record", "capture")
# The talk about forgetting or correcting a thing repeats it too. What is said later than this is said anew.
AFTERMATH = timedelta(days=1)
# Text of at least this length may have been pasted after a prompt's opening words.
PASTE_CHARS = 160

_THOUSANDS = re.compile(r"(?<=\d)[,.'\u00a0\u202f](?=\d{3}\b)")
# A word that has a digit in it, or a name with dots, such as 92000, db-7 or mail.example.org.
_VALUE = re.compile(r"\b(?:(?=[\w-]{0,40}\d)\w+(?:[.-]\w+)*|[\w-]{2,40}(?:[.@][\w-]{2,})+)", re.A)


def words_of(turn: Hit, speaker: Speaker) -> str:
    """The turn without its speaker's name. It is empty if someone else spoke."""
    said_by, words = split_speaker(turn.text)
    return words if said_by == speaker else ""


def is_prompt(turn: Hit) -> bool:
    """Whether the person said this, and it is more than steering such as "go on"."""
    return not is_steering(words_of(turn, "User"))


def may_hold_paste(hit: Hit) -> bool:
    """Whether this is a turn with room for someone else's words, which must not be passed on as the person's."""
    return is_turn(hit) and (hit.excerpt or "\n" in hit.text or len(hit.text) >= PASTE_CHARS)


def conversation_of(turn: Hit) -> str:
    """A key that the turns of one conversation share. Turns stored by version 0.1.0 have only their tags and day."""
    return turn.conversation or f"{turn.project} {turn.tags} {turn.when and turn.when.date()}"


def is_turn(hit: Hit) -> bool:
    return hit.kind == "entry" and bool(split_speaker(hit.text)[0] or hit.conversation or layout.holds_turns(hit.path))


class Retired(NamedTuple):
    """An entry that was forgotten, or for which `successor` stands now. It was said or repeated up to `until`."""

    entry: Entry
    project: str
    until: datetime | None
    successor: str = ""

    @classmethod
    def among(cls, trash: Iterable[Forgotten]) -> Iterator["Retired"]:
        """Imported chats are passed over. They are forgotten by the thousand, and no turn here was said about them."""
        for gone in trash:
            if not (layout.is_import(gone.path) and " conversation=" in gone.block):
                yield cls(gone.entry, layout.split_project(gone.path)[0], parse_time(gone.when))

    def is_repeated_by(self, turn: Hit) -> bool:
        """A guess, which may only keep the turn out of a reply that nobody asked for."""
        if turn.id in self.entry.source.split():
            return True
        is_elsewhere = turn.project and self.project not in ("", turn.project)
        if is_elsewhere or (self.until and turn.when and turn.when > self.until + AFTERMATH):
            return False
        terms, now = _terms(self.entry.text), _terms(self.successor)
        outdated, news = terms - now, now - terms
        if outdated.isdisjoint(_terms(turn.text)):
            return False
        for said in _passages(turn.text):
            shared = terms & said
            # One telling value is enough, such as an amount or the name of a host.
            is_alike = len(shared) >= min(max(2, len(terms) / 2), len(terms)) or any(map(_is_value, shared & outdated))
            # The turn that made the correction may name both versions.
            if is_alike and shared & outdated and not (news and news <= said):
                return True
        return False


@functools.lru_cache(4096)
def _terms(text: str) -> frozenset[str]:
    words = _THOUSANDS.sub("", split_speaker(text)[1])
    values = (value.lower() for value in _VALUE.findall(words))
    # A model writes "the user" where the person says "I".
    return frozenset({*key_terms(_VALUE.sub(" ", words)), *values} - {"user"})


def _passages(text: str) -> list[frozenset[str]]:
    """The terms of each sentence with those of the next. All through a long turn, almost any few words come up."""
    of_each = [_terms(sentence) for sentence in sentences.split(split_speaker(text)[1])]
    return [one | following for one, following in zip(of_each, [*of_each[1:], frozenset()], strict=False)]


def _is_value(term: str) -> bool:
    return len(term) > 3 and bool(_VALUE.fullmatch(term)) and not re.fullmatch(r"(?:19|20)\d\d(?:-\d\d){0,2}", term)
