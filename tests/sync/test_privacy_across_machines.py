"""What is private on one machine is private on all."""

import json
import shutil

import pytest

from support.harness import embed, put, put_all
from support.syncing import both_ways, sync

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

PRIVATE = "---\nprivate: true\n---\n"
OBSIDIAN = ".obsidian/app.json"


def wide(text):
    """UTF-16 cannot be merged, so a conflict leaves a copy."""
    return text.encode("utf-16")


# For each case: what both machines start with, what the first then writes, and what the second does.
CASES = {
    "both add front matter": ({"a.md": "Old\n"}, {"a.md": f"{PRIVATE}owl\n"}, {"a.md": "---\ntags: x\n---\nNew\n"}),
    "one adds a title": ({"a.md": "Old\n"}, {"a.md": f"{PRIVATE}owl\n"}, {"a.md": "# Title\nOld\n"}),
    "both create it": ({}, {"a.md": f"{PRIVATE}owl\n"}, {"a.md": "New\n"}),
    "memory": ({}, {"MEMORY.md": f"{PRIVATE}## 2024-01-01\nowl\n"}, {"MEMORY.md": "Text\n\n## 2024-01-02\nNew\n"}),
    "opened while written": ({"a.md": f"{PRIVATE}1\n2\n"}, {"a.md": f"{PRIVATE}1\n2\nowl\n"}, {"a.md": "1\n2\n"}),
    "a copy": ({".soulignore": "a.md", "a.md": "Old"}, {"a.md": "owl"}, {"a.md": wide("New")}),
    "rule dropped": ({".soulignore": "a.md", "a.md": "Old"}, {"a.md": "owl"}, {".soulignore": ""}),
    "obsidian stays": ({".gitignore": ".*\n!.git*"}, {OBSIDIAN: {"userIgnoreFilters": ["a"]}, "a [1].md": "owl"}, {}),
    "soulignore is ignored": ({".gitignore": ".*\n!.git*"}, {"x/.soulignore": "*", "x/a.md": "owl"}, {}),
    "obsidian conflicts": ({"a.md": "owl"}, {OBSIDIAN: {"userIgnoreFilters": ["a"]}}, {OBSIDIAN: {"vimMode": True}}),
}


@pytest.mark.parametrize("hider_first", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_private_note_is_private_after_any_merge(home, other, case, hider_first):
    start, hiding, meanwhile = CASES[case]
    put_all(home, start)
    sync(home), sync(other)
    put_all(home, hiding), put_all(other, meanwhile)
    both_ways(*((home, other) if hider_first else (other, home)))
    for folder in (home, other):
        holding = [file for file in folder.rglob("*.md") if b"owl" in file.read_bytes()]
        with embed(folder) as soul:
            assert holding and not soul.ok("memory", "recall", query="owl")["hits"]
            for file in holding:
                assert "owl" not in json.dumps(soul.call("files", "read", path=file.relative_to(folder).as_posix()))


def test_dropping_a_rule_opens_a_note_everywhere(home, other):
    put_all(home, {".soulignore": "a.md\n", "a.md": "owl"})
    both_ways(home, other)
    put(home / ".soulignore", ""), put(other / "b.md", "New")
    assert both_ways(home, other) == []
    with embed(other) as soul:
        assert soul.ok("memory", "recall", query="owl")["hits"]
