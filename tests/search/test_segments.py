"""A large file is edited and indexed a segment at a time, with the same result as if it were taken whole."""

import contextlib
import random
from datetime import UTC, datetime, timedelta

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search.index import indexing
from soul_mcp.search.index.files import Index
from soul_mcp.store import blocks, entries

ROWS = """
SELECT p.entry, p.text, before.entry, opener.entry FROM passages p
LEFT JOIN passages before ON before.id = p.previous LEFT JOIN passages opener ON opener.id = p.sitting
ORDER BY 1, 2, 3, 4
"""


def block(dice):
    """Mostly entries, of which one in four opens a segment."""
    if dice.random() < 0.1:
        return dice.choice(
            [b"## Notes\nBy hand %d.\n", b"## 2024-01-01\nDay %d.\n", b"Caf\xe9 %d\n"]
        ) % dice.getrandbits(30)
    entry_id = f"{dice.getrandbits(40):010x}{dice.choice(['00', 'a1', 'b2', 'c3'])}"
    when = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=dice.choice([0, 1, 2, 4]))
    return entries.render(entries.Entry(entry_id, f"Text {entry_id[:4]}. " * dice.choice([1, 1, 90]), when))


def rows(root, cache):
    with contextlib.closing(Index(root, cache)) as index:
        db = index.using(lambda db: db)
        assert index.sync(db, 60)
        with db.read() as connection:
            return connection.execute(ROWS).fetchall(), connection.execute("SELECT code FROM files").fetchall()


@pytest.mark.parametrize("seed", range(6))
def test_an_index_that_followed_edits_equals_a_new_one(home, tmp_path, seed):
    dice, file = random.Random(seed), home / "MEMORY.md"
    parts = [block(dice) for _ in range(40)]
    home.mkdir()
    config = Config(home, tmp_path / "followed", project="none")
    with contextlib.closing(App(config).services.memory) as memory:
        for step in range(20):
            at, other = dice.randrange(len(parts)), dice.randrange(len(parts))
            change = dice.choice(["insert", "delete", "move", "copy", "reword"])
            part = parts[at] if change in ("insert", "copy") else parts.pop(at)
            if change != "delete":
                parts.insert(
                    other, {"insert": block(dice), "reword": part.replace(b"Text", b"New", 1)}.get(change, part)
                )
            file.write_bytes(b"\n".join(parts))
            if step % 3 == 0:
                memory.remember(f"Added at step {step}.")
                parts.append(file.read_bytes()[len(b"\n".join(parts)) :])
            assert rows(home, config.cache) == rows(home, tmp_path / f"new-{step}")


def test_an_edit_reads_only_its_own_segments(home, tmp_path, monkeypatch):
    when, read = datetime(2024, 1, 1, tzinfo=UTC), []
    data = b"\n".join(
        entries.render(entries.Entry(f"{n:012x}", f"Number {n}.", when + timedelta(days=n))) for n in range(2048)
    )
    home.mkdir()
    (home / "MEMORY.md").write_bytes(data)
    rows(home, tmp_path)
    whole = indexing.passages.blocks
    monkeypatch.setattr(
        indexing.passages, "blocks", lambda path, part, *rest: read.append(part) or whole(path, part, *rest)
    )
    (home / "MEMORY.md").write_bytes(data.replace(b"Number 700.", b"Changed."))
    assert "Changed." in [row[1] for row in rows(home, tmp_path)[0]]
    assert [part.count(b"<!-- end") for part in read] == [256]


@pytest.mark.parametrize("seed", range(6))
def test_forget_and_restore_change_the_bytes_that_they_would_in_the_whole(home, tmp_path, seed):
    dice, file = random.Random(seed), home / "MEMORY.md"
    data = b"\n".join(part for _ in range(30) if (part := block(dice)).isascii())
    data = data.replace(b"\n", b"\r\n") if seed % 2 else data
    home.mkdir()
    file.write_bytes(data)
    config = Config(home, tmp_path / "cache", project="none")
    with contextlib.closing(App(config).services.memory) as memory:
        for entry in entries.parse(data):
            memory.forgetting.forget(entry.id)
            assert file.read_bytes() == blocks.take(data, {entry.id})[0]
            memory.forgetting.restore(entry.id)
            assert file.read_bytes() == data
