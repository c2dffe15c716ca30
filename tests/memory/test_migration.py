"""A hand-written entry that release 0.1.0 replaced stays replaced, though it now ends sooner."""

import pytest

from soul_mcp.store.entries import stable_id

from support.harness import embed, put, texts
from support.keeping import edit, live, opened

# What 0.1.0 read as one entry. Its last section is now an entry of its own.
FORMER_ENTRIES = [
    "## 2026-01-05 10:00\nMy editor is vim.\n\n## Preferences\nTea.",
    "## 2026-01-05\nMy editor is vim.\n\n# Preferences\nTea.",
    "## Tools\nMy editor is vim.\n\n# Preferences\nTea.",
    "# Memory\nMy editor is vim.\n\n# Preferences\nTea.",
]


def with_replacement(former):
    heading = f"## 2026-02-01 09:00 <!-- id=aaaaaaaaaaaa tz=+00:00 replaces={stable_id(*former.split())} -->"
    return f"{former}\n\n{heading}\nMy editor is helix.\n<!-- end aaaaaaaaaaaa -->\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("former", FORMER_ENTRIES)
def test_it_stays_replaced_and_its_neighbour_is_found(home, former, newline):
    written = with_replacement(former).replace("\n", newline).encode()
    file = put(home / "MEMORY.md", written)
    with embed(home) as soul:
        assert texts(soul, "editor") == ["My editor is helix."]
        assert texts(soul, "tea")[0].endswith("# Preferences\nTea.")
        assert file.read_bytes() == written

        soul.ok("memory", "remember", text="Owls hunt.")
        edit(file, "Tea.", "Cocoa.")
        assert texts(soul, "editor") == ["My editor is helix."]
        assert not soul.ok("context", "wake")["problems"]

        assert len(soul.ok("memory", "forget", id="aaaaaaaaaaaa")["forgotten"]) == 2
        assert texts(soul, "editor") == [] and texts(soul, "cocoa")
        soul.ok("memory", "restore", id="aaaaaaaaaaaa")
        assert texts(soul, "editor") == ["My editor is helix."]


def test_forgetting_the_replacement_first_of_all_takes_both(home):
    put(home / "MEMORY.md", with_replacement(FORMER_ENTRIES[0]))
    with opened(home) as shared:
        shared.memory.forgetting.forget("aaaaaaaaaaaa")
        assert live(shared) == ["## Preferences\nTea."]


def test_an_entry_that_nothing_replaces_is_left_as_it_was_written(shared, home):
    file = put(home / "MEMORY.md", FORMER_ENTRIES[0])
    shared.memory.remember("Owls hunt.")
    assert file.read_bytes().startswith(FORMER_ENTRIES[0].encode())
