"""Store and index against a plain model of what they should hold."""

import contextlib
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import Conflict, NotFound
from soul_mcp.store import entries

WORDS = ("walrus", "quartz", "violin")
TEXTS = st.tuples(st.sampled_from(WORDS), st.sampled_from(["", "\n## 2020-01-01 10:00\n```", " \r\n", " é" * 500]))
PICK = st.integers(0, 1000)
START = datetime(2024, 5, 1, tzinfo=UTC)


@dataclass
class Row:
    text: str
    when: datetime
    shared: bool
    replaces: set


class Memories(RuleBasedStateMachine):
    """Two hosts take turns on one home, and a person meddles with its files and its index."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.config = Config(self.folder / "home", self.folder / "cache", project=str(self.folder))
        self.hosts = [self.open(), self.open()]
        self.rows, self.forgotten, self.clock = {}, {}, START

    def open(self):
        return App(self.config).services.memory

    def teardown(self):
        for host in self.hosts:
            host.close()
        shutil.rmtree(self.folder)

    @property
    def memory(self):
        self.hosts.reverse()
        return self.hosts[0]

    def heirs(self, entry_id):
        return [row for row in self.rows.values() if entry_id in row.replaces]

    def live(self):
        return {entry_id: row for entry_id, row in self.rows.items() if not self.heirs(entry_id)}

    def file(self, shared):
        return self.config.home / "MEMORY.md" if shared else self.hosts[0].file

    def tick(self):
        self.clock += timedelta(hours=5)
        return self.clock

    @rule(parts=TEXTS, shared=st.booleans())
    def remember(self, parts, shared):
        row = Row("".join(parts), self.tick(), shared, set())
        same = (row.text, row.when.date(), shared)
        twins = [key for key, other in self.live().items() if (other.text, other.when.date(), other.shared) == same]
        stored = self.memory.remember(row.text, row.when, shared=shared)
        assert stored.duplicate == bool(twins) == (stored.id in twins)
        self.rows.setdefault(stored.id, row)

    @precondition(lambda self: self.rows)
    @rule(pick=PICK, parts=TEXTS, shared=st.booleans())
    def replace(self, pick, parts, shared):
        old = picked(self.rows, pick)
        row = Row("".join(parts), self.tick(), shared, {old})
        if self.heirs(old):
            with contextlib.suppress(Conflict):
                assert self.memory.remember(row.text, row.when, replaces=old, shared=shared).duplicate
        else:
            self.rows[self.memory.remember(row.text, row.when, replaces=old, shared=shared).id] = row

    @precondition(lambda self: self.rows)
    @rule(pick=PICK)
    def forget(self, pick):
        entry_id = picked(self.rows, pick)
        row = self.forgotten[entry_id] = self.rows.pop(entry_id)
        assert self.memory.forgetting.forget(entry_id).text == row.text
        for heir in self.heirs(entry_id):
            heir.replaces |= row.replaces

    @precondition(lambda self: self.forgotten)
    @rule(pick=PICK)
    def restore(self, pick):
        entry_id = picked(self.forgotten, pick)
        row = self.rows[entry_id] = self.forgotten.pop(entry_id)
        assert self.memory.forgetting.restore(entry_id).text == row.text

    @precondition(lambda self: self.forgotten)
    @rule()
    def purge(self):
        assert self.memory.forgetting.purge() == len(self.forgotten)
        with pytest.raises(NotFound):
            self.memory.forgetting.restore(next(iter(self.forgotten)))
        self.forgotten.clear()

    @precondition(lambda self: self.rows)
    @rule(pick=PICK, crlf=st.booleans())
    def save_in_an_editor(self, pick, crlf):
        file = self.file(self.rows[picked(self.rows, pick)].shared)
        data = file.read_bytes().replace(b"\r\n", b"\n").removeprefix(entries.BOM)
        file.with_suffix(".swp").write_bytes(entries.BOM + data.replace(b"\n", b"\r\n") if crlf else data.rstrip())
        file.with_suffix(".swp").replace(file)

    @precondition(lambda self: self.rows)
    @rule(pick=PICK, parts=TEXTS)
    def pull_an_entry(self, pick, parts):
        row = Row("".join(parts), self.tick(), self.rows[picked(self.rows, pick)].shared, set())
        entry = entries.Entry(f"{row.when:%m%d%H}", row.text, row.when)
        with self.file(row.shared).open("ab") as stream:
            stream.write(b"\n" + entries.render(entry))
        self.rows[entry.id] = row

    @rule()
    def restart(self):
        self.hosts.pop().close()
        self.hosts.append(self.open())

    @rule()
    def delete_the_index(self):
        shutil.rmtree(self.config.cache, ignore_errors=True)

    @rule(word=st.sampled_from(WORDS), hours=st.integers(0, 60))
    def recall_as_of(self, word, hours):
        until = self.clock - timedelta(hours=hours)
        assert {hit.id for hit in self.memory.recall(word, 100, until=until).hits} == {
            entry_id
            for entry_id, row in self.rows.items()
            if word in row.text and row.when <= until and all(heir.when > until for heir in self.heirs(entry_id))
        }

    @invariant()
    def the_files_hold_every_entry(self):
        for shared in (False, True):
            read = entries.parse(self.file(shared).read_bytes()) if self.file(shared).exists() else []
            rows = {entry.id: Row(entry.text, entry.when, shared, set(entry.replaces)) for entry in read}
            assert len(rows) == len(read)
            assert rows == {entry_id: row for entry_id, row in self.rows.items() if row.shared == shared}

    @invariant()
    def the_index_shows_those_that_are_live(self):
        live = self.live()
        assert [hit.id for hit in self.memory.recent(100)] == sorted(live, key=lambda key: live[key].when)[::-1]
        assert self.memory.status().entries == len(live)
        for word in WORDS:
            found = self.memory.recall(word, 100).hits
            assert {hit.id for hit in found} == {key for key, row in live.items() if word in row.text}


def picked(rows, pick):
    return list(rows)[pick % len(rows)]


TestMemories = Memories.TestCase
TestMemories.settings = settings(max_examples=15, stateful_step_count=30)
