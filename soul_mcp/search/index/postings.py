"""For each term, the passages that hold it: packed lists that numpy reads without a loop."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from sqlite3 import Connection

from soul_mcp.search.text import words

# A posting is a passage's id, then four bits for how often it has the term.
COUNT_BITS = 4
_MOST = (1 << COUNT_BITS) - 1
# A term's list is stored in buckets of ids, so that adding to it costs the same however long it is.
_BUCKET_BITS = 12
_ROWS = "SELECT id, label, tags, text FROM passages"

Lists = dict[tuple[str, int], list[int]]


def _lists(rows: Iterable[tuple[int, str, str, str]]) -> Lists:
    lists: Lists = defaultdict(list)
    for passage, label, tags, text in rows:
        counts = Counter(words.terms(f"{label} {tags} {text}"))
        if tags:
            counts.update(map(words.tag_term, tags.split("\n")))
        bucket, base = passage >> _BUCKET_BITS, passage << COUNT_BITS
        for term, count in counts.items():
            lists[term, bucket].append(base | (count if count < _MOST else _MOST))
    return lists


def behind(db: Connection) -> bool:
    return bool(db.execute("SELECT (SELECT max(id) FROM passages) > upto FROM posted").fetchone()[0])


def advance(db: Connection) -> None:
    """List the next bucket's worth of passages."""
    rows = db.execute(f"{_ROWS} WHERE id > (SELECT upto FROM posted) ORDER BY id LIMIT {1 << _BUCKET_BITS}").fetchall()
    if rows:
        db.executemany(
            "INSERT INTO postings VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET data = CAST(data || excluded.data AS BLOB)",
            [(*key, array("I", values).tobytes()) for key, values in sorted(_lists(rows).items())],
        )
        db.execute("UPDATE posted SET upto = ?", (rows[-1][0],))


def withdraw(db: Connection, passages: list[int]) -> None:
    """Take passages that are about to be deleted out of every list."""
    passages = sorted(passages)
    for start in range(0, len(passages), 1 << _BUCKET_BITS):
        some = ",".join(map(str, passages[start : start + (1 << _BUCKET_BITS)]))
        rows = db.execute(f"{_ROWS} WHERE id IN ({some}) AND id <= (SELECT upto FROM posted)")
        for key, values in _lists(rows).items():
            gone = set(values)
            row = db.execute("SELECT data FROM postings WHERE term = ? AND bucket = ?", key).fetchone()
            if kept := array("I", [value for value in array("I", row[0] if row else b"") if value not in gone]):
                db.execute("REPLACE INTO postings VALUES (?, ?, ?)", (*key, kept.tobytes()))
            else:
                db.execute("DELETE FROM postings WHERE term = ? AND bucket = ?", key)


def read(db: Connection, term: str) -> bytes:
    return b"".join([row[0] for row in db.execute("SELECT data FROM postings WHERE term = ?", (term,))])


def completions(db: Connection, start: str) -> list[str]:
    """Terms for a half-typed word: those that go on from it, else the stem that it has run past."""
    longer = "SELECT DISTINCT term FROM postings WHERE term >= ?1 AND term < ?1 || char(1114111) LIMIT 8"
    rows = db.execute(longer, (start,)).fetchall()
    for end in range(len(start) - 1, max(len(start) - 5, 3), -1):
        rows = rows or db.execute("SELECT term FROM postings WHERE term = ? LIMIT 1", (start[:end],)).fetchall()
    return [row[0] for row in rows]
