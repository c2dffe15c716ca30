"""Telling a damaged index, which is rebuilt, from a fault in the program, which a rebuild would only hide."""

import sqlite3
from array import array

from soul_mcp.search.index import database, lookup, postings
from soul_mcp.search.index.database import Damaged, Database

_FAULTS_OF_THE_FILE = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}
# Each of these selects a row only if the index holds a value that we never write.
_IMPOSSIBLE_ROWS = (
    "SELECT 1 FROM passages, state WHERE max(id, previous, opener, head + parts - 1) >= next_id"
    " OR min(previous, opener, head) < 0 OR id NOT BETWEEN head AND head + parts - 1",
    "SELECT 1 FROM vectors WHERE vector != x'' GROUP BY model HAVING min(length(vector)) != max(length(vector))",
    "SELECT 1 FROM tokens WHERE typeof(bits) != 'blob' OR length(bits) % 8",
    "SELECT 1 FROM replaced WHERE head NOT IN (SELECT id FROM passages)",
)
_TYPES = {"INT": "integer", "INTEGER": "integer", "REAL": "real", "TEXT": "text"}


def is_cause_of(error: Exception, db: Database) -> bool:
    """Whether the state of the index explains this error. Unless SQLite says so, this reads the whole index."""
    if isinstance(error, Damaged) or database.error_code(error) in _FAULTS_OF_THE_FILE:
        return True
    try:
        with db.read() as connection:
            return not _is_sound(connection)
    except (sqlite3.Error, TypeError, ValueError):
        return True


def _is_sound(db: sqlite3.Connection) -> bool:
    """May also raise, on a value that cannot be read back."""
    if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        return False
    columns = db.execute("SELECT name, type FROM pragma_table_info('passages')").fetchall()
    wrong_type = " OR ".join(f"typeof({name}) != '{_TYPES.get(kind)}'" for name, kind in columns)
    if any(db.execute(query).fetchone() for query in (*_IMPOSSIBLE_ROWS, f"SELECT 1 FROM passages WHERE {wrong_type}")):
        return False
    lookup.read_every_passage(db)
    (next_id,) = db.execute("SELECT next_id FROM state").fetchone()
    lists = db.execute("SELECT term, data FROM postings")
    return all(max(array("I", data)) >> postings.COUNT_BITS < next_id for _term, data in lists)
