"""An index that follows edits, a segment at a time, ends up like one that is built from nothing."""

import contextlib
import random
from datetime import UTC, datetime, timedelta

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search import SOURCES, Scope
from soul_mcp.search.text import passages
from soul_mcp.store import blocks, entries

from support.harness import put
from support.searching import index_rows

PROJECT = "shop-0a1b2c"
FILES = ["MEMORY.md", f"projects/{PROJECT}/MEMORY.md", "imports/chats/00001-chatgpt.md"]
# What the index holds, without the numbers that depend on the order in which it came to hold it.
RECORDS = """
SELECT path, p.entry, p.text, before.entry, opener.entry, p.ended, p.yields_to, p.list_place != p.place,
    (SELECT count(*) FROM overridden WHERE head = p.id)
FROM passages p JOIN files ON files.id = p.file
LEFT JOIN passages before ON before.id = p.previous LEFT JOIN passages opener ON opener.id = p.opener
ORDER BY path, p.place, p.id
"""
TERMS = "SELECT term, sum(length(data)) FROM postings GROUP BY term"


def block(dice, known_ids):
    """Mostly entries, of which one in four opens a segment. Some are turns, and some replace an earlier one."""
    if dice.random() < 0.1:
        by_hand = [b"## Notes\nBy hand %d.\n", b"## 2024-01-01\nDay %d.\n", b"Caf\xe9 %d\n"]
        return dice.choice(by_hand) % dice.getrandbits(30)
    entry_id = f"{dice.getrandbits(40):010x}{dice.choice(['00', 'a1', 'b2', 'c3'])}"
    when = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=dice.choice([0, 1, 2, 4]))
    text = dice.choice(["", "User: "]) + f"Text {entry_id[:4]}. " * dice.choice([1, 1, 90])
    replaces = (dice.choice(known_ids),) if known_ids and dice.random() < 0.3 else ()
    known_ids.append(entry_id)
    conversation = dice.choice(["", "", "one", "two"])
    return entries.render(entries.Entry(entry_id, text, when, replaces=replaces, conversation=conversation))


def edit(dice, files, known_ids):
    source, target = (files[dice.choice(FILES)] for _ in range(2))
    at = dice.randrange(len(source))
    change = dice.choice(["insert", "append", "delete", "move", "copy", "reword"])
    part = source.pop(at) if change in ("delete", "move", "reword") else source[at]
    if change == "append":
        source.append(block(dice, known_ids))
    elif change == "reword":
        source.insert(at, part.replace(b"Text", b"New", 1))
    elif change != "delete":
        target.insert(dice.randrange(len(target)), block(dice, known_ids) if change == "insert" else part)


def indexed(app):
    app.search.catch_up(60)
    return [index_rows(app, query) for query in (RECORDS, TERMS, "SELECT path, code FROM files ORDER BY path")]


@pytest.mark.parametrize("seed", range(3))
def test_an_index_that_followed_edits_equals_a_new_one(home, tmp_path, seed):
    dice, known_ids = random.Random(seed), []
    files = {path: [block(dice, known_ids) for _ in range(15)] for path in FILES}
    with App(Config(home, tmp_path / "followed", project="none")) as followed:
        for step in range(10):
            for _ in range(3):
                edit(dice, files, known_ids)
            for path, parts in files.items():
                put(home / path, b"\n".join(parts))
            with App(Config(home, tmp_path / f"new-{step}", project="none")) as new:
                assert indexed(followed) == indexed(new)
                for projects in (None, ("",), ("", PROJECT), (PROJECT,)):
                    listed = followed.search.list(Scope(projects), 100).entries
                    assert listed == new.search.list(Scope(projects), 100).entries
                    assert listed == followed.search.recent(projects, 100, sources=SOURCES)
                    assert listed[3:8] == followed.search.list(Scope(projects), 5, offset=3).entries


def test_an_edit_reads_only_its_own_segments(home, tmp_path, monkeypatch):
    when, read = datetime(2024, 1, 1, tzinfo=UTC), []
    data = b"\n".join(
        entries.render(entries.Entry(f"{n:012x}", f"Number {n}.", when + timedelta(days=n))) for n in range(2048)
    )
    home.mkdir()
    (home / "MEMORY.md").write_bytes(data)
    with App(Config(home, tmp_path)) as app:
        app.search.catch_up(60)
        whole = passages.blocks
        monkeypatch.setattr(passages, "blocks", lambda path, part, *rest: read.append(part) or whole(path, part, *rest))
        (home / "MEMORY.md").write_bytes(data.replace(b"Number 700.", b"Changed."))
        assert app.search.get(f"{700:012x}", "").hit.text == "Changed."
    assert [part.count(b"<!-- end") for part in read] == [256]


@pytest.mark.parametrize("seed", range(6))
def test_forget_and_restore_change_the_bytes_that_they_would_in_the_whole(home, tmp_path, seed):
    dice, file = random.Random(seed), home / "MEMORY.md"
    data = b"\n".join(part for _ in range(30) if (part := block(dice, [])).isascii())
    data = data.replace(b"\n", b"\r\n") if seed % 2 else data
    home.mkdir()
    file.write_bytes(data)
    config = Config(home, tmp_path / "cache", project="none")
    with contextlib.closing(App(config).services.memory) as memory:
        for entry in entries.parse(data):
            memory.forgetting.forget(entry.id)
            assert file.read_bytes() == blocks.take(data, entry.id).data
            memory.forgetting.restore(entry.id)
            assert file.read_bytes() == data
