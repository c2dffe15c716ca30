"""What ranking needs of every passage, as arrays indexed by passage id. Id 0 is nobody."""

from functools import cached_property
from sqlite3 import Connection, Cursor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soul_mcp.search.text import passages

Array = NDArray[Any]

_COLUMNS = {
    "head": np.int32,
    "parts": np.int32,
    "project": np.int64,
    "kind": np.int8,
    "time": np.float64,
    "day": np.int32,
    "speaker": np.int64,
    "traits": np.uint8,
    "size": np.int16,
    "previous": np.int32,
    "sitting": np.int32,
    "ended": np.float64,
}
_SELECT = f"SELECT id, {', '.join(_COLUMNS).replace('ended', 'coalesce(ended, 9e999)')} FROM passages"
_BATCH = 8192
# A label that opens fewer entries than this is a title, not someone's name.
_TURNS = 3


def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` rows."""
    if size <= len(array):
        return array
    larger = np.zeros((size + size // 4, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class View:
    """The catalog at one moment, with what follows from it."""

    def __init__(self, columns: dict[str, Array], count: int) -> None:
        self.count = count
        self.head, self.parts, self.project, self.kind, self.time, self.day = (
            columns[name][:count] for name in ("head", "parts", "project", "kind", "time", "day")
        )
        self.traits, self.size, self.ended = (columns[name][:count] for name in ("traits", "size", "ended"))
        self._speaker, self._previous, self._sitting = (
            columns[name][:count] for name in ("speaker", "previous", "sitting")
        )
        self._scopes: dict[tuple[str, ...] | None, Array] = {}

    @cached_property
    def first(self) -> Array:
        """Whether a passage opens its record."""
        first: Array = (self.head == np.arange(self.count)) & (self.head > 0)
        return first

    @cached_property
    def speaker(self) -> Array:
        """Who said it, where that is someone who takes turns in a conversation; else 0."""
        names, turns = np.unique(self._speaker[self.first], return_counts=True)
        return np.where(np.isin(self._speaker, names[turns >= _TURNS]), self._speaker, 0)

    @cached_property
    def previous(self) -> Array:
        """The turn before, in a conversation. Elsewhere neighbours mean nothing."""
        return np.where(self.first & (self.speaker != 0) & (self.speaker[self._previous] != 0), self._previous, 0)

    @cached_property
    def next(self) -> Array:
        following = np.zeros(self.count, np.int32)
        following[self.previous] = np.arange(self.count)
        following[0] = 0
        return following

    @cached_property
    def sitting(self) -> Array:
        return np.where(self.speaker != 0, self._sitting, self.head)

    @cached_property
    def length(self) -> Array:
        """Size as a multiple of the mean."""
        length: Array = self.size.astype(np.float32) * (np.count_nonzero(self.head) / max(int(self.size.sum()), 1))
        return length

    @cached_property
    def days(self) -> tuple[int, int]:
        """The first and last day that anything is dated."""
        dated = self.day[self.day > 0]
        return (int(dated.min()), int(dated.max())) if len(dated) else (1, 1)

    def within(self, projects: tuple[str, ...] | None) -> Array:
        if projects not in self._scopes:
            inside = self.head > 0
            if projects is not None:
                inside &= np.logical_or.reduce([self.project == passages.name_key(name) for name in projects])
            self._scopes[projects] = inside
        return self._scopes[projects]


class Catalog:
    """Follows the database by reading only the rows that are new or touched."""

    def __init__(self) -> None:
        self._columns: dict[str, Array] = {name: np.zeros(1, kind) for name, kind in _COLUMNS.items()}
        self._count, self._turn = 1, -1
        self._view = View(self._columns, 1)

    def view(self, db: Connection) -> View:
        last, turn = db.execute("SELECT (SELECT max(id) FROM passages), (SELECT max(turn) FROM touched)").fetchone()
        last, turn = last or 0, turn or 0
        if last >= self._count or turn != self._turn:
            known, self._count = self._count, max(self._count, last + 1)
            self._columns = {name: grown(column, self._count) for name, column in self._columns.items()}
            if self._turn >= 0:
                touched = "SELECT passage FROM touched WHERE turn > ? AND passage < ?"
                ids = [row[0] for row in db.execute(touched, (self._turn, known))]
                for column in self._columns.values():
                    column[ids] = 0
                self._load(db.execute(f"{_SELECT} WHERE id IN ({touched})", (self._turn, known)))
            self._load(db.execute(f"{_SELECT} WHERE id >= ?", (known,)))
            self._turn, self._view = turn, View(self._columns, self._count)
        return self._view

    def _load(self, cursor: Cursor) -> None:
        while rows := cursor.fetchmany(_BATCH):
            ids, *values = np.array(rows, np.float64).T
            for column, value in zip(self._columns.values(), values, strict=True):
                column[ids.astype(np.intp)] = value
