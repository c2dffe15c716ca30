"""Two clones of a home, merged by the real git under the rule that release 0.2.0 left in .gitattributes."""

import shutil

import pytest

from soul_mcp.store import entries

from support.harness import embed, git, put

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def store(soul, text, **fields):
    return soul.ok("memory", "remember", text=text, when="2024-05-01T12:00", **fields)["id"]


def found(soul):
    return {hit["id"]: hit["text"] for hit in soul.ok("memory", "recall", query="bird", limit=50)["hits"]}


@pytest.fixture
def clones(home):
    """Two servers whose homes hold the same three entries, their ids, and the means to merge both ways."""
    other = home.with_name("other")

    def merge():
        for folder in (home, other):
            git(folder, "add", "-A"), git(folder, "commit", "--allow-empty", "-m", "Sync")
        git(home, "pull", "--no-rebase", "--no-edit", other, "main")
        git(other, "pull", "--ff-only", home, "main")
        assert not {b".state", b".history"} & set(git(home, "ls-files").replace(b"/", b"\n").split())
        assert found(one) == found(two)
        return found(one)

    with embed(home) as one, embed(other) as two:
        ids = [store(one, f"bird {number}") for number in range(3)]
        put(home / ".gitattributes", "MEMORY.md merge=union\n")
        git(home, "init", "-b", "main"), git(home, "add", "-A"), git(home, "commit", "-m", "Start")
        git(home, "clone", home, other)
        yield one, two, ids, merge


def test_both_append(clones, home):
    one, two, _, merge = clones
    expected = found(one)
    for turn in range(2):
        for soul, name in ((one, "left"), (two, "right")):
            for text in (f"bird {name} {turn}", f"bird on both sides {turn}", f"bird {turn}\n\n{name}\n\nsame end"):
                expected[store(soul, text)] = text
            soul.ok("context", "molt", summary=name)
        assert merge() == expected
    assert len(entries.parse((home / "MEMORY.md").read_bytes())) == len(expected)
    assert len(list(home.glob("journal/*.md"))) == 4


@pytest.mark.parametrize("which", [0, 1, 2])
def test_a_forgotten_entry_stays_out_and_can_be_restored(clones, which):
    one, two, ids, merge = clones
    expected = found(one)
    one.ok("memory", "forget", id=ids[which])
    text = expected.pop(ids[which])
    expected |= {store(one, "bird left"): "bird left", store(two, "bird right"): "bird right"}
    assert merge() == expected
    one.ok("memory", "restore", id=ids[which])
    expected |= {ids[which]: text, store(two, "bird later"): "bird later"}
    assert merge() == expected


def test_each_side_forgets_a_neighbour(clones):
    one, two, ids, merge = clones
    one.ok("memory", "forget", id=ids[1]), two.ok("memory", "forget", id=ids[2])
    assert list(merge()) == ids[:1]


def test_a_replacement_holds_on_both_sides(clones):
    one, two, ids, merge = clones
    new, added = store(one, "bird anew", replaces=ids[2]), store(two, "bird right")
    assert merge().keys() == {*ids[:2], new, added}
