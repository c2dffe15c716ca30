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
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import Conflict, NotFound
from soul_mcp.store import blocks, entries

WORDS = ("walrus", "quartz", "violin")
TEXTS = st.tuples(st.sampled_from(WORDS), st.sampled_from(["", "\n## 2020-01-01 10:00\n```", " \r\n", " é" * 500]))
PICK = st.integers(0, 1000)
START = datetime(2024, 5, 1, tzinfo=UTC)
# The shared files, and two projects.
SHARED, PROJECTS = "", ("garden", "kitchen")
SCOPES = st.sampled_from((SHARED, *PROJECTS))


@dataclass
class Row:
    text: str
    when: datetime
    scope: str
    replaces: set


def has_entries(machine):
    return machine.rows


class Memories(RuleBasedStateMachine):
    """Two hosts take turns on one home, and a person meddles with its files and its index."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.config = Config(self.folder / "home", self.folder / "cache", project="none")
        for name in PROJECTS:
            (self.folder / name).mkdir()
        self.hosts = [App(self.config), App(self.config)]
        self.rows, self.clock, self.edits = {}, START, 0
        # Each step of forgetting, as the rows that went in it. An open editor has a scope and the bytes that it read.
        self.steps, self.editor = [], None
        self.deleted_by_hand = set()

    def teardown(self):
        for host in self.hosts:
            host.close()
        shutil.rmtree(self.folder)

    def memory(self, scope=SHARED):
        self.hosts.reverse()
        return (self.hosts[0].at(self.folder, str(self.folder / scope)) if scope else self.hosts[0].services).memory

    def file(self, scope):
        return self.memory(scope).file

    def replacements(self, entry_id, scope):
        """Those that hold in this scope."""
        return {key: row for key, row in self.rows.items() if entry_id in row.replaces and row.scope in (SHARED, scope)}

    def live(self, scope):
        seen = {key: row for key, row in self.rows.items() if row.scope in (SHARED, scope)}
        return {key: row for key, row in seen.items() if not self.replacements(key, scope)}

    def any_version_has(self, key, word):
        row = self.rows.get(key)
        return bool(row) and (word in row.text or any(self.any_version_has(old, word) for old in row.replaces))

    def new_row(self, parts, scope, replaces=()):
        self.clock += timedelta(hours=5)
        return Row(f"{parts[0]} {self.clock:%j%H}{parts[1]}", self.clock, scope, set(replaces))

    @initialize()
    def start_with_titles(self):
        for scope in (SHARED, *PROJECTS):
            self.file(scope).parent.mkdir(parents=True, exist_ok=True)
            self.file(scope).write_bytes(b"# Memory\n")

    @rule(parts=TEXTS, scope=SCOPES)
    def remember(self, parts, scope):
        row = self.new_row(parts, scope)
        stored = self.memory(scope).remember(row.text, row.when)
        self.rows[stored.id] = row
        again = self.memory(scope).remember(row.text.upper(), row.when)
        assert (stored.duplicate, again.duplicate, again.id) == (False, True, stored.id)

    @precondition(has_entries)
    @rule(pick=PICK, parts=TEXTS, project=st.sampled_from(PROJECTS), shared=st.booleans())
    def replace(self, pick, parts, project, shared):
        old = picked(self.rows, pick)
        project = self.rows[old].scope or project
        row = self.new_row(parts, SHARED if shared else project, [old])
        with pytest.raises(Conflict) if self.replacements(old, project) else contextlib.nullcontext():
            self.rows[self.memory(project).remember(row.text, row.when, replaces=old, shared=shared).id] = row

    def take_out(self, ids, revert):
        """The entries go with those that they ended. Their successors take over what they leave behind."""
        going = list(ids)
        for key in going:
            ended = (old for old in self.rows[key].replaces if old in self.rows and old not in going)
            going += [old for old in ended if not revert and self.rows[key].scope in (SHARED, self.rows[old].scope)]
        inherited = []
        for key in going:
            row, successors = self.rows[key], [key]
            for successor in successors:
                successors += [
                    new for new in self.rows if successor in self.rows[new].replaces and new not in successors
                ]
            for old in row.replaces & self.rows.keys() - set(going):
                hides = row.scope in (SHARED, self.rows[old].scope)
                inherited += [(new, old) for new in successors if hides or self.rows[new].scope == row.scope]
        for new, old in inherited:
            self.rows[new].replaces |= {old} if new not in going else set()
        return {key: self.rows.pop(key) for key in going}

    @precondition(has_entries)
    @rule(picks=st.lists(PICK, min_size=1, max_size=2), revert=st.booleans())
    def forget(self, picks, revert):
        ids = list(dict.fromkeys(picked(self.rows, pick) for pick in picks))
        self.steps.append(went := self.take_out(ids, revert))
        outcome = self.memory().forgetting.forget(ids, revert)
        assert {hit.id: hit.text for hit in outcome.entries} == {key: row.text for key, row in went.items()}

    @precondition(lambda self: self.steps)
    @rule(pick=PICK)
    def restore(self, pick):
        step = self.steps.pop(pick % len(self.steps))
        self.rows |= step
        self.deleted_by_hand -= step.keys()
        outcome = self.memory().forgetting.restore(picked(step, pick))
        assert {hit.id for hit in outcome.entries} == step.keys()
        # A restore may link rival corrections, and does nothing else to the entries that were there.
        for scope in (SHARED, *PROJECTS):
            for entry in entries.parse(self.file(scope).read_bytes()):
                assert set(entry.replaces) >= self.rows[entry.id].replaces
                self.rows[entry.id].replaces = set(entry.replaces)
        for scope in (SHARED, *PROJECTS):
            for old in {old for row in step.values() for old in row.replaces}:
                versions = self.replacements(old, scope).keys() & self.live(scope).keys()
                assert (
                    len(versions) < 2
                    or not versions & step.keys()
                    or len({self.rows[key].scope for key in versions}) > 1
                )

    @rule()
    def purge(self):
        gone = {key for step in self.steps for key in step}
        rows = self.memory().forgetting.purging().carry_out().rows
        assert len({row.id for row in rows if row.kind == "forgotten"}) == len(gone - self.deleted_by_hand)
        purging = self.memory().forgetting.purging()
        offered = {row.key: row.id for row in purging.find().rows if row.kind == "removed"}
        assert set(offered.values()) == gone & self.deleted_by_hand
        purging.carry_out(offered)
        self.deleted_by_hand.clear()
        for key in gone:
            with pytest.raises(NotFound):
                self.memory().forgetting.restore(key)
        self.steps.clear()
        self.assert_nowhere(gone)

    @rule(word=st.sampled_from(WORDS))
    def erase(self, word):
        self.steps.append(self.take_out([key for key, row in self.rows.items() if word in row.text], revert=False))
        steps = ({key: row for key, row in step.items() if word not in row.text} for step in self.steps)
        self.steps = [step for step in steps if step]
        self.memory().forgetting.erasing(word).carry_out()
        assert not [file for file in self.files() if word.encode() in file.read_bytes().lower()]

    def files(self):
        return [file for file in self.config.home.rglob("*") if file.is_file()]

    def assert_nowhere(self, ids):
        assert not [file for file in self.files() for key in ids if f"id={key}".encode() in file.read_bytes()]

    @rule(scope=SCOPES)
    def open_in_an_editor(self, scope):
        self.editor = scope, self.file(scope).read_bytes()

    @precondition(lambda self: self.editor)
    @rule(crlf=st.booleans())
    def save_what_was_read_with_a_new_title(self, crlf):
        (scope, data), self.editor = self.editor, None
        self.edits += 1
        data = b"# Memory %d\n" % self.edits + data.replace(b"\r\n", b"\n").partition(b"\n")[2]
        copy = self.file(scope).with_suffix(".swp")
        copy.write_bytes(entries.BOM + data.replace(b"\n", b"\r\n") if crlf else data.rstrip())
        copy.replace(self.file(scope))
        saved = self.file(scope).read_bytes()
        self.memory().recent(1)
        assert self.file(scope).read_bytes() == saved

        read = {entry.id: Row(entry.text, entry.when, scope, set(entry.replaces)) for entry in entries.parse(saved)}
        held = {key: row for key, row in self.rows.items() if row.scope == scope}
        removed, returned = held.keys() - read.keys(), read.keys() - held.keys()
        outside = self.memory().outside
        assert {hit.id for hit in outside.removed()} == removed
        assert {hit.id for hit in outside.returned()} == returned - self.deleted_by_hand
        outside.accept([*removed, *returned])
        self.deleted_by_hand = (self.deleted_by_hand - returned) | removed
        steps = ({key: row for key, row in step.items() if key not in returned} for step in self.steps)
        self.steps = [step for step in steps if step] + [{key: self.rows.pop(key)} for key in sorted(removed)]
        self.rows |= read

    @precondition(lambda self: self.rows and not self.editor)
    @rule(pick=PICK)
    def delete_by_hand(self, pick):
        key = picked(self.rows, pick)
        # Only an entry that this machine wrote has a copy to restore.
        if key.startswith("pulled"):
            return
        row = self.rows.pop(key)
        self.file(row.scope).write_bytes(blocks.take(self.file(row.scope).read_bytes(), key).data)
        self.steps.append({key: row})
        self.deleted_by_hand.add(key)
        assert [hit.id for hit in self.memory().outside.removed()] == [key]
        self.memory().outside.accept([key])

    @precondition(lambda self: not self.editor)
    @rule(parts=TEXTS, scope=SCOPES)
    def pull_an_entry(self, parts, scope):
        row = self.new_row(parts, scope)
        entry = entries.Entry(f"pulled{row.when:%j%H}", row.text, row.when)
        with self.file(scope).open("ab") as stream:
            stream.write(b"\n" + entries.render(entry))
        self.rows[entry.id] = row

    @rule(scope=SCOPES)
    def leave_a_conflict_copy(self, scope):
        data = self.file(scope).read_bytes()
        self.file(scope).with_name("MEMORY (conflicted copy).md").write_bytes(data.replace(b" -->\n", b" -->\nStale "))

    @rule()
    def restart(self):
        self.hosts.pop().close()
        self.hosts.append(App(self.config))

    @rule()
    def delete_the_index(self):
        shutil.rmtree(self.config.cache, ignore_errors=True)

    @rule(word=st.sampled_from(WORDS), hours=st.integers(0, 60), scope=st.sampled_from(PROJECTS))
    def recall_as_of(self, word, hours, scope):
        until = self.clock - timedelta(hours=hours)
        assert {hit.id for hit in self.memory(scope).recall(word, 100, until=until).hits} == {
            key
            for key, row in self.rows.items()
            if word in row.text and row.when <= until and row.scope in (SHARED, scope)
            if all(newer.when > until for newer in self.replacements(key, scope).values())
        }

    @invariant()
    def each_project_sees_its_live_entries(self):
        for scope in PROJECTS:
            live, memory = self.live(scope), self.memory(scope)
            assert [hit.id for hit in memory.recent(100)] == sorted(live, key=lambda key: live[key].when)[::-1]
            assert memory.status().entries == len(live)
            for word in WORDS:
                found = {hit.id for hit in memory.recall(word, 100).hits}
                assert {key for key, row in live.items() if word in row.text} <= found
                assert found <= {key for key in live if self.any_version_has(key, word)}

    @invariant()
    def the_files_hold_every_entry(self):
        for scope in (SHARED, *PROJECTS):
            read = entries.parse(self.file(scope).read_bytes())
            rows = {entry.id: Row(entry.text, entry.when, scope, set(entry.replaces)) for entry in read}
            assert len(rows) == len(read)
            assert rows == {key: row for key, row in self.rows.items() if row.scope == scope}

    @invariant()
    def what_went_can_be_restored(self):
        forgotten = {gone.id for gone in self.memory().forgetting.forgotten()}
        assert forgotten == {key for step in self.steps for key in step}


def picked(rows, pick):
    return list(rows)[pick % len(rows)]


TestMemories = Memories.TestCase
TestMemories.settings = settings(max_examples=5, stateful_step_count=30)


@pytest.mark.skipif("not config.getoption('keyword').startswith('long_run')", reason="`make stress` runs it")
def test_long_run():
    run_state_machine_as_test(Memories, settings=settings(max_examples=60, stateful_step_count=40))
