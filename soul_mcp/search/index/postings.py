"""For each term, the passages that hold it: packed lists that numpy reads without a loop."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from sqlite3 import Connection

from soul_mcp.search.index.schema import EACH
from soul_mcp.search.text import words

# A posting is a 32-bit number: a passage's id, then this many bits for how often the passage has the term.
COUNT_BITS = 4
_HIGHEST_COUNT = (1 << COUNT_BITS) - 1
# A term's list is stored in buckets of ids, so that adding to it costs the same however long it is.
_BUCKET_SIZE = 4096
_MOST_COMPLETIONS = 8
# A word has at most this long an ending after its stem, and a stem has at least this many letters.
_LONGEST_ENDING, _SHORTEST_STEM = 4, 4
_PASSAGES = "SELECT id, label, tags, text FROM passages"


def _lists(rows: Iterable[tuple[int, str, str, str]]) -> dict[tuple[str, int], list[int]]:
    """The postings of these passages, by term and bucket."""
    lists = defaultdict(list)
    for passage, label, tags, text in rows:
        bucket, shifted_id = passage // _BUCKET_SIZE, passage << COUNT_BITS
        for term, count in Counter(words.terms(f"{label} {tags} {text}")).items():
            lists[term, bucket].append(shifted_id | (count if count < _HIGHEST_COUNT else _HIGHEST_COUNT))
    return lists


def is_behind(db: Connection) -> bool:
    return bool(db.execute("SELECT EXISTS (SELECT * FROM unposted)").fetchone()[0])


def advance(db: Connection) -> None:
    """List the terms of the next bucket's worth of passages."""
    next_ids = f"(SELECT id FROM unposted ORDER BY id LIMIT {_BUCKET_SIZE})"
    lists = _lists(db.execute(f"{_PASSAGES} WHERE id IN {next_ids} ORDER BY id"))
    db.executemany(
        "INSERT INTO postings VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET data = CAST(data || excluded.data AS BLOB)",
        [(term, bucket, array("I", values).tobytes()) for (term, bucket), values in sorted(lists.items())],
    )
    db.execute(f"DELETE FROM unposted WHERE id IN {next_ids}")


def withdraw(db: Connection, passages: list[int]) -> None:
    """Take passages that are about to be deleted out of every list."""
    for start in range(0, len(passages), _BUCKET_SIZE):
        some = json.dumps(passages[start : start + _BUCKET_SIZE])
        rows = db.execute(f"{_PASSAGES} WHERE id IN {EACH} AND id NOT IN (SELECT id FROM unposted)", (some,))
        for key, values in _lists(rows).items():
            leaving = set(values)
            row = db.execute("SELECT data FROM postings WHERE term = ? AND bucket = ?", key).fetchone()
            kept = array("I", [value for value in array("I", row[0] if row else b"") if value not in leaving])
            if kept:
                db.execute("REPLACE INTO postings VALUES (?, ?, ?)", (*key, kept.tobytes()))
            else:
                db.execute("DELETE FROM postings WHERE term = ? AND bucket = ?", key)


def read_many(db: Connection, terms: list[str]) -> dict[str, bytes]:
    """Each term's list, which is empty if no passage has the term."""
    buckets: dict[str, list[bytes]] = {term: [] for term in terms}
    for term, data in db.execute(f"SELECT term, data FROM postings WHERE term IN {EACH}", (json.dumps(terms),)):
        buckets[term].append(data)
    return {term: b"".join(data) for term, data in buckets.items()}


def completions(db: Connection, start: str) -> list[str]:
    """Terms for a half-typed word: those that go on from it, or else the stem that it has run past."""
    longer = "SELECT DISTINCT term FROM postings WHERE term >= ? AND term < ? LIMIT ?"
    rows = db.execute(longer, (start, f"{start}\U0010ffff", _MOST_COMPLETIONS)).fetchall()
    for length in reversed(range(max(len(start) - _LONGEST_ENDING, _SHORTEST_STEM), len(start))):
        rows = rows or db.execute("SELECT term FROM postings WHERE term = ? LIMIT 1", (start[:length],)).fetchall()
    return [row[0] for row in rows]
