"""The tables of the index.

A record is what one hit stands for: an entry, a note or a molt. It is cut into passages with consecutive ids, and the
first of them is its head. Times are seconds since 1970.
"""

from soul_mcp.search.results import SOURCES
from soul_mcp.search.text import cues
from soul_mcp.store.layout import SYNC_CONFLICT

# Part of the index's file name. Raise it with any change to the tables, the terms, the traits or the passages.
VERSION = 4

# The values of `passages.source`: one for each of `SOURCES`, and two for what is no entry.
MEMORY, IMPORT, RECORD, CAPTURE, LEARNED = range(len(SOURCES))
NOTE, JOURNAL = len(SOURCES), len(SOURCES) + 1

# The time of a record that has no date.
UNDATED = -1e15
# The `project` of the shared files. That of a project is `name_key` of its name.
SHARED = 0
# The `yields_to` of a record that is the only or the best copy of its id.
NO_PROJECT = -1
# The passages that hold both sides of a conflict. A turn can only be quoting such a mark.
MARKED_BY_SYNC = f"instr(text, '{SYNC_CONFLICT}') AND thread = 0"
# The value of `passages.tells` from which a turn counts as telling.
TELLING = 128

TABLES = f"""
CREATE TABLE IF NOT EXISTS state (
    changes INT,        -- how many transactions have changed anything
    next_id INT,        -- no passage has had this id or a higher one
    embedder TEXT,      -- the process that last stored a batch of vectors in the background,
    embedded_at REAL    -- and when it did
);
INSERT INTO state SELECT 0, 1, '', 0 WHERE NOT EXISTS (SELECT * FROM state);

CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, project INT,
    signature TEXT,                             -- empty if the file must be read again
    length INT DEFAULT 0, crc INT DEFAULT 0,    -- of the bytes that were indexed
    last INT DEFAULT 0,                         -- the head of its last record
    code TEXT, problem TEXT
);
CREATE INDEX IF NOT EXISTS faulty ON files (project) WHERE code IS NOT NULL;

-- A run of a file's records. While its bytes have this digest, it need not be parsed. `first` and `last` are heads.
CREATE TABLE IF NOT EXISTS segments (
    file INT, key INT, digest INT, first INT, last INT, PRIMARY KEY (file, key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, head INT, parts INT, file INT, project INT, kind INT, source INT,
    time REAL, day INT,                     -- the day is an ordinal, in the record's own time zone
    speaker INT, traits INT, size INT,
    conversation INT, batch INT,            -- `name_key` of the entry's fields
    place INT,                              -- grows from the start of a file to its end
    list_place INT,                         -- its place, or that of the turn that it corrects
    thread INT,                             -- equal for turns that may be of one conversation; 0 for other records
    previous INT, opener INT,               -- the heads of the turn before, and of the conversation's first turn
    ended REAL DEFAULT 9e999,               -- when a replacement that counts in every project took over
    yields_to INT DEFAULT {NO_PROJECT},     -- the project that holds a better copy of this id
    weight INT, is_judged INT,              -- how much it belongs in the profile, and whether its meaning decides that
    tells INT,                              -- in a person's turn, the chance that it tells something, from 1 to 255
    on_agenda REAL,                         -- for an event its time, and for an open entry infinity
    segment INT, block INT,                 -- the keys of the bytes that it was parsed from
    digest INT,                             -- of `text`
    opening INT,                            -- equal for entries that differ only in case or punctuation
    entry TEXT, stamp TEXT, via TEXT,
    tags TEXT,                              -- one on each line
    fields TEXT,                            -- the entry's other fields, as its heading has them
    label TEXT, text TEXT
);
CREATE INDEX IF NOT EXISTS by_file ON passages (file, segment);
CREATE INDEX IF NOT EXISTS by_digest ON passages (digest);
CREATE INDEX IF NOT EXISTS by_entry ON passages (entry) WHERE id = head;
CREATE INDEX IF NOT EXISTS by_opening ON passages (opening, day) WHERE opening != 0;
CREATE INDEX IF NOT EXISTS by_time ON passages (project, source, thread != 0, time, list_place) WHERE id = head;
CREATE INDEX IF NOT EXISTS by_thread ON passages (thread, place) WHERE id = head AND thread != 0;
CREATE INDEX IF NOT EXISTS by_weight ON passages (project, weight, time, list_place) WHERE weight > 0;
CREATE INDEX IF NOT EXISTS marked_by_sync ON passages (project) WHERE {MARKED_BY_SYNC};
CREATE INDEX IF NOT EXISTS agenda ON passages (on_agenda) WHERE on_agenda > 0;
CREATE INDEX IF NOT EXISTS telling ON passages (source, time) WHERE tells >= {TELLING};
CREATE INDEX IF NOT EXISTS second_copies ON passages (file) WHERE yields_to = project;

-- Runs of ids whose passages have left. New passages take them, so that the ids in use stay close together.
CREATE TABLE IF NOT EXISTS free_ids (start INTEGER PRIMARY KEY, size INT);
CREATE INDEX IF NOT EXISTS by_size ON free_ids (size);

-- The record `head` replaces the id `old`.
CREATE TABLE IF NOT EXISTS replaced (old TEXT, head INT);
CREATE INDEX IF NOT EXISTS by_old ON replaced (old);
CREATE INDEX IF NOT EXISTS by_head ON replaced (head);
-- The shared record `head` is replaced in this project alone, from this time on.
CREATE TABLE IF NOT EXISTS overridden (head INT, project INT, time REAL, PRIMARY KEY (head, project)) WITHOUT ROWID;

-- The ids whose passages changed or left, in order, so that each process can bring its arrays up to date.
CREATE TABLE IF NOT EXISTS touched (number INTEGER PRIMARY KEY AUTOINCREMENT, passage INT UNIQUE);
CREATE TRIGGER IF NOT EXISTS on_change AFTER UPDATE ON passages BEGIN
    REPLACE INTO touched (passage) VALUES (old.id);
END;
CREATE TRIGGER IF NOT EXISTS on_removal AFTER DELETE ON passages BEGIN
    REPLACE INTO touched (passage) VALUES (old.id);
    DELETE FROM unposted WHERE id = old.id;
    DELETE FROM overridden WHERE head = old.id;
    -- An entry that is edited or moved comes back under another id, so what updated it is compared again.
    REPLACE INTO uncompared SELECT updates.new, 0 FROM updates WHERE updates.old = old.id;
    DELETE FROM updates WHERE updates.old = old.id OR updates.new = old.id;
    DELETE FROM uncompared WHERE id = old.id;
END;

-- The record `new` seems to update or repeat the record `old`.
CREATE TABLE IF NOT EXISTS updates (old INT, new INT, chance REAL, is_repeat INT, PRIMARY KEY (old, new)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_new ON updates (new);
CREATE INDEX IF NOT EXISTS outdating ON updates (chance) WHERE is_repeat = 0;
CREATE INDEX IF NOT EXISTS statements ON passages (time) WHERE traits >= {cues.STATEMENT};
CREATE INDEX IF NOT EXISTS facts ON passages (time) WHERE traits >= {cues.FACT};
-- The statements that have yet to be compared with earlier ones, or were so by their words alone.
CREATE TABLE IF NOT EXISTS uncompared (id INTEGER PRIMARY KEY, by_words INT);
CREATE INDEX IF NOT EXISTS by_means ON uncompared (by_words);
CREATE TRIGGER IF NOT EXISTS on_statement AFTER INSERT ON passages WHEN new.traits & {cues.STATEMENT} BEGIN
    REPLACE INTO uncompared VALUES (new.id, 0);
END;

CREATE TABLE IF NOT EXISTS postings (term TEXT, bucket INT, data BLOB, PRIMARY KEY (term, bucket)) WITHOUT ROWID;
-- The passages whose terms are not yet in `postings`.
CREATE TABLE IF NOT EXISTS unposted (id INTEGER PRIMARY KEY);

-- `vector` is empty for a text that the model cannot read. `weight` and `tells` are the text's, if it was judged.
CREATE TABLE IF NOT EXISTS vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest INT, model INT, vector BLOB, weight INT, tells INT,
    UNIQUE (digest, model)
);
CREATE TABLE IF NOT EXISTS tokens (id INTEGER PRIMARY KEY, bits BLOB);
CREATE TRIGGER IF NOT EXISTS on_vector_removal AFTER DELETE ON vectors BEGIN
    DELETE FROM tokens WHERE id = old.id;
END;
PRAGMA user_version = {VERSION};
"""

# Stands for a list of any length in a statement. Its parameter is the list as JSON.
EACH = "(SELECT value FROM json_each(?))"
