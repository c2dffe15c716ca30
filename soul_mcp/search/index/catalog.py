"""What ranking and listing need to know of every passage, as arrays indexed by passage id. No passage has the id 0."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from sqlite3 import Connection, Cursor
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from soul_mcp.search.index import lookup, schema
from soul_mcp.search.judges import telling
from soul_mcp.search.results import SOURCES, Scope
from soul_mcp.search.text import cues, passages
from soul_mcp.search.text.passages import name_key

Array = NDArray[Any]
T = TypeVar("T")

_COLUMNS = {
    "head": np.int32,
    "parts": np.int32,
    "project": np.int64,
    "kind": np.int8,
    "source": np.int8,
    "time": np.float64,
    "day": np.int32,
    "local_day": np.int32,
    "speaker": np.int64,
    "tells": np.uint8,
    "traits": np.uint16,
    "size": np.int16,
    "weight": np.uint8,
    "thread": np.bool_,
    "conversation": np.int64,
    "batch": np.int64,
    "list_place": np.int64,
    "previous": np.int32,
    "opener": np.int32,
    "ended": np.float64,
    "yields_to": np.int64,
    "digest": np.int64,
    # These two hold the numbers that `Catalog` gives to their texts.
    "via": np.int32,
    "tags": np.int32,
}
# What follows from those columns. It is worked out as a row is loaded, so that a new turn costs a large home little.
_DERIVED = {
    # Whether a passage opens its record.
    "first": np.bool_,
    # The number that `Catalog` gives to its project, which is quicker to compare than the key. 0 for a free id.
    "project": np.uint16,
    # Whether it is replaced or a second copy, as few are.
    "may_be_hidden": np.bool_,
    # Who said it, if that is someone who takes turns in a conversation.
    "speaker": np.int64,
    # The heads of the turns before and after it.
    "previous": np.int32,
    "next": np.int32,
    # The first turn of a turn's conversation. Any other record is a conversation of its own.
    "conversation": np.int32,
    # Whether it was written down on purpose, not said in a conversation.
    "is_fact": np.bool_,
    # For a turn of the person's, the column of that name. Otherwise 0.
    "tells": np.uint8,
    # People tell their news when a conversation opens, in the first person, and not in a question.
    "news": np.float32,
    # How many signs of a vector its kind is worth, when candidates are gathered.
    "standing": np.uint8,
}
# The standing of a fact, of a person's turn, and what is added to that if it surely tells something.
_FACT_STANDING, _TURN_STANDING, _TELLING_STANDING = 36, 20, 12
# The value of `tells` from which a turn counts as telling.
TELLING = round(255 * telling.TELLS)
# The ordinal of a time's day in this process's time zone. The Julian day number of ordinal 0 is 1721424.5.
_LOCAL_DAY = "max(coalesce(CAST(julianday(time, 'unixepoch', 'localtime') - 1721424.5 AS INT), 0), 0)"
_SELECT = f"SELECT id, {', '.join(_LOCAL_DAY if name == 'local_day' else name for name in _COLUMNS)} FROM passages"
_ROWS_AT_ONCE = 4096
# A label that opens fewer entries than this is a title, not someone's name.
_FEWEST_TURNS = 3
_MOST_RESULTS_KEPT = 32
_SAMPLED_SIZES = 10_000


def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` rows."""
    if size <= len(array):
        return array
    larger = np.zeros((size + size // 4, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def distinct(ids: Array) -> Array:
    """This is several times as quick as `np.unique`."""
    ids = np.sort(ids)
    is_new = np.ones(len(ids), bool)
    is_new[1:] = ids[1:] != ids[:-1]
    different: Array = ids[is_new].astype(np.intp)
    return different


class Numbering(dict[str, int]):
    """Gives each new text the next number."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


class TagSets:
    """The different sets of tags that records have, each under a number. A set is its tags, one on each line."""

    def __init__(self) -> None:
        self.numbers = Numbering()
        self.tags = Numbering()
        # Two arrays of one length, with an element for each tag of each set.
        self.set_numbers: Array = np.zeros(0, np.intp)
        self.tag_numbers: Array = np.zeros(0, np.intp)
        # For each form in which a tag can be asked for, the tags that it matches.
        self._matching: dict[str, list[int]] = {}

    def number(self, sets: Iterable[str]) -> list[int]:
        numbers, pairs = [], []
        for tags in sets:
            if tags not in self.numbers:
                number = self.numbers[tags]
                pairs += [(number, self._number_of_tag(tag)) for tag in set(tags.split("\n")) if tag]
            numbers.append(self.numbers[tags])
        if pairs:
            set_numbers, tag_numbers = np.array(pairs).T
            self.set_numbers = np.concatenate([self.set_numbers, set_numbers])
            self.tag_numbers = np.concatenate([self.tag_numbers, tag_numbers])
        return numbers

    def having(self, tag: str) -> Array:
        """For each set, whether it has this tag or one that is nested in it."""
        wanted = np.zeros(len(self.tags), bool)
        wanted[self._matching.get(_comparable(tag), [])] = True
        has_it = np.zeros(max(len(self.numbers), 1), bool)
        has_it[self.set_numbers[wanted[self.tag_numbers]]] = True
        return has_it

    def _number_of_tag(self, tag: str) -> int:
        if tag not in self.tags:
            levels = _comparable(tag).split("/")
            for depth in range(1, len(levels) + 1):
                self._matching.setdefault("/".join(levels[:depth]), []).append(self.tags[tag])
        return self.tags[tag]


def _comparable(tag: str) -> str:
    return unicodedata.normalize("NFC", " ".join(tag.split())).casefold().lstrip("#")


class View:
    """The catalog at one moment, with what follows from it. See `schema` for the columns, and `_DERIVED`."""

    def __init__(self, catalog: "Catalog", overridden: list[tuple[int, int, float]]) -> None:
        self.count = catalog.count
        self.hosts, self.tag_sets = catalog.hosts, catalog.tag_sets
        self.columns = {name: column[: self.count] for name, column in catalog.columns.items()}
        self.head, self.parts = self.columns["head"], self.columns["parts"]
        self.project, self.kind, self.source = self.columns["project"], self.columns["kind"], self.columns["source"]
        self.time, self.day, self.ended = self.columns["time"], self.columns["day"], self.columns["ended"]
        self.traits, self.size = self.columns["traits"], self.columns["size"]
        # Orders the records of one minute as their file does.
        self.place = self.columns["list_place"]
        derived = {name: column[: self.count] for name, column in catalog.derived.items()}
        self.first, self.speaker, self.conversation = derived["first"], derived["speaker"], derived["conversation"]
        self.previous, self.next, self.is_fact = derived["previous"], derived["next"], derived["is_fact"]
        self.tells, self.news, self.standing = derived["tells"], derived["news"], derived["standing"]
        self.speakers, self.has_long_records = catalog.speakers, catalog.has_long_records
        # The passages that have changed since the vectors last looked. They clear it.
        self.changed = catalog.changed[: self.count]
        self._derived, self._projects = derived, catalog.projects
        self._overridden = overridden
        self._kept: dict[Hashable, object] = {}

    @cached_property
    def mean_size(self) -> float:
        sample = self.size[:: self.count // _SAMPLED_SIZES | 1]
        return max(int(sample.sum()), 1) / max(int(np.count_nonzero(sample)), 1)

    @cached_property
    def days(self) -> tuple[int, int]:
        """The first and last day that anything is dated."""
        dated = self.day[self.day > 0]
        return (int(dated.min()), int(dated.max())) if len(dated) else (1, 1)

    @cached_property
    def foreign_records(self) -> int:
        return int(np.count_nonzero(self.first & (self.traits & cues.FOREIGN > 0)))

    @cached_property
    def records(self) -> int:
        return int(np.count_nonzero(self.first))

    def counts(self, projects: tuple[str, ...] | None) -> tuple[int, int]:
        """How many records these projects have, and how many of them are facts."""

        def count() -> tuple[int, int]:
            records = self.within(projects) & self.first
            return int(np.count_nonzero(records)), int(np.count_nonzero(records & self.is_fact))

        return self.kept(("counts", projects), count)

    def within(self, projects: tuple[str, ...] | None) -> Array:
        """Whether a passage belongs to one of these projects. The caller must not change the array."""
        column = self._derived["project"]
        if projects is None:
            return self.kept("everywhere", lambda: column > 0)
        numbers = filter(None, (self._projects.get(name_key(project)) for project in projects))
        return self.kept(("within", projects), lambda: _is_one_of(column, numbers))

    def visible(self, scope: Scope, moment: float | None = None) -> Array:
        """Whether a passage is in scope, and was live at `moment` or is now. The caller must not change the array."""
        when = lookup.present() if moment is None else moment
        return self.kept(("visible", scope, when), lambda: self._narrowed(self._live(scope.projects, when), scope))

    def replaced_facts(self, scope: Scope) -> Array | None:
        """Whether a passage is of a fact in scope that has been replaced. None if none is."""

        def find() -> Array | None:
            replaced: Array = self.visible(scope, -math.inf) & ~self.visible(scope) & self.is_fact
            return replaced if replaced.any() else None

        return self.kept(("replaced", scope, lookup.present()), find)

    def kept(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is kept under this key for as long as the catalog stays as it is."""
        if key not in self._kept:
            if len(self._kept) >= _MOST_RESULTS_KEPT:
                self._kept.clear()
            self._kept[key] = compute()
        return cast(T, self._kept[key])

    def _live(self, projects: tuple[str, ...] | None, moment: float) -> Array:
        """The rule of `lookup.is_live`, applied to the arrays."""
        live, ids = self.within(projects).copy(), self._derived["may_be_hidden"].nonzero()[0]
        keys, yields_to = {name_key(project) for project in projects or ()}, self.columns["yields_to"][ids]
        is_copy = yields_to != schema.NO_PROJECT if projects is None else _is_one_of(yields_to, keys)
        live[ids[is_copy | (self.ended[ids] <= moment)]] = False
        for head, project, time in self._overridden:
            if project in keys and time <= moment:
                live[head : head + self.parts[head]] = False
        return live

    def _narrowed(self, allowed: Array, scope: Scope) -> Array:
        columns = self.columns
        if scope.until:
            allowed &= (self.time <= scope.until.timestamp()) & (self.day > 0)
        if scope.since:
            allowed &= self.time >= scope.since.replace(second=0, microsecond=0).timestamp()
        if scope.journal_only:
            allowed &= self.kind == passages.JOURNAL
        if scope.always is not None:
            allowed &= (columns["weight"] > 0)[self.head] == scope.always
        if scope.via:
            allowed &= columns["via"] == self.hosts.get(scope.via, -1)
        if scope.sources:
            allowed &= _is_one_of(self.source, map(SOURCES.index, scope.sources))
        if scope.only_turns:
            allowed &= columns["thread"]
        if scope.least_tells:
            allowed &= columns["tells"] >= scope.least_tells * 255
        if scope.conversation:
            allowed &= columns["conversation"] == name_key(scope.conversation)
        if scope.without_conversation:
            allowed &= columns["conversation"] != name_key(scope.without_conversation)
        if scope.batch:
            allowed &= columns["batch"] == name_key(scope.batch)
        for tag in scope.tags:
            allowed &= self.tag_sets.having(tag).take(columns["tags"])
        return allowed


def _is_one_of(column: Array, values: Iterable[int]) -> Array:
    """For a few values this is several times as fast as `np.isin`."""
    found = np.zeros(len(column), bool)
    for value in values:
        found |= column == value
    return found


class Catalog:
    """Follows the database by reading only the rows that are new or were touched."""

    def __init__(self) -> None:
        self.count = 1
        self.columns: dict[str, Array] = {name: np.zeros(1, kind) for name, kind in _COLUMNS.items()}
        self.derived: dict[str, Array] = {name: np.zeros(1, kind) for name, kind in _DERIVED.items()}
        self.hosts, self.tag_sets = Numbering(), TagSets()
        # How many entries each label opens, and those labels that are someone's name.
        self._labels: Counter[int] = Counter()
        self.speakers: set[int] = set()
        self.projects: dict[int, int] = {}
        self.has_long_records = False
        self.changed: Array = np.zeros(1, bool)
        self._last_touch: int | None = None
        self._view = View(self, [])

    def view(self, db: Connection) -> View:
        latest = "SELECT next_id, coalesce((SELECT max(number) FROM touched), 0) FROM state"
        count, last_touch = db.execute(latest).fetchone()
        if (count, last_touch) != (self.count, self._last_touch):
            if count > len(self.columns["head"]):
                self.columns = {name: grown(column, count) for name, column in self.columns.items()}
                self.derived = {name: grown(column, count) for name, column in self.derived.items()}
                self.changed = grown(self.changed, count)
            changed = np.arange(self.count, count)
            if self._last_touch not in (None, last_touch):
                touched = "SELECT passage FROM touched WHERE number > ? AND +passage < ?"
                ids = np.array([row[0] for row in db.execute(touched, (self._last_touch, self.count))], np.intp)
                self._labels.subtract(self.columns["speaker"][ids[self.derived["first"][ids]]].tolist())
                for column in self.columns.values():
                    column[ids] = 0
                self._load(db.execute(f"{_SELECT} WHERE id IN ({touched})", (self._last_touch, self.count)))
                changed = np.concatenate([ids, changed])
            self._load(db.execute(f"{_SELECT} WHERE id >= ?", (self.count,)))
            self.count, self._last_touch = count, last_touch
            self._derive(changed)
            self._view = View(self, db.execute("SELECT head, project, time FROM overridden").fetchall())
        return self._view

    def _load(self, cursor: Cursor) -> None:
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            ids, *numbers, hosts, tag_sets = zip(*rows, strict=True)
            values = [*numbers, [self.hosts[host] for host in hosts], self.tag_sets.number(tag_sets)]
            places = np.array(ids, np.intp)
            for column, new in zip(self.columns.values(), values, strict=True):
                column[places] = new

    def _derive(self, ids: Array) -> None:
        columns, derived = self.columns, self.derived
        self.changed[ids] = True
        self.has_long_records |= bool(columns["parts"][ids].max(initial=0) > 1)
        numbers = [self.projects.setdefault(key, len(self.projects) + 1) for key in columns["project"][ids].tolist()]
        derived["project"][ids] = (columns["head"][ids] > 0) * numbers
        is_replaced, is_copy = columns["ended"][ids] < math.inf, columns["yields_to"][ids] != schema.NO_PROJECT
        derived["may_be_hidden"][ids] = is_replaced | is_copy
        derived["first"][ids] = first = columns["head"][ids] == ids
        self._labels.update(columns["speaker"][ids[first]].tolist())
        speakers = {label for label, turns in self._labels.items() if label and turns >= _FEWEST_TURNS}
        if speakers != self.speakers:
            self.speakers, ids = speakers, np.arange(1, self.count)

        label, traits, head = columns["speaker"][ids], columns["traits"][ids], columns["head"][ids]
        is_turn = np.fromiter(map(speakers.__contains__, label.tolist()), bool, len(ids))
        is_turn |= (label != 0) & (columns["conversation"][ids] != 0)
        derived["speaker"][ids] = label * is_turn
        derived["is_fact"][ids] = is_fact = ~is_turn & (traits & cues.ECHO == 0)
        derived["conversation"][ids] = opener = np.where(is_turn, columns["opener"][ids], head)
        derived["tells"][ids] = tells = columns["tells"][ids] * is_turn
        is_about_self, is_question = traits & cues.ABOUT_SELF > 0, traits & cues.QUESTION > 0
        derived["news"][ids] = is_turn * ((opener == ids) / 2 + is_about_self / 2 - is_question / 4)
        of_turn = (traits & cues.ASSISTANT == 0) * (_TURN_STANDING + tells * (_TELLING_STANDING / 255))
        derived["standing"][ids] = np.where(is_fact, _FACT_STANDING, of_turn)

        previous, following = derived["previous"], derived["next"]
        following[previous[ids[following[previous[ids]] == ids]]] = 0
        before = columns["previous"][ids]
        previous[ids] = before = before * (is_turn & (head == ids) & (derived["speaker"][before] != 0))
        following[before] = ids
        following[0] = 0
