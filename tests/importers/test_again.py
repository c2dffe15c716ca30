"""Importing a source again after it changed, after the person changed the home, or over an import of 0.1.0."""

import json
from datetime import UTC, date, datetime

import pytest

from soul_mcp.exceptions import SoulError
from soul_mcp.store import entries
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.secrets import MASK

from support.exports import MARCH, chatgpt_chat
from support.harness import embed, put, put_all, texts
from support.importing import bring, live, pack, stored


def found(home, query):
    with embed(home) as soul:
        return sorted(texts(soul, query))


@pytest.mark.parametrize("heading", ["# Server", "## 2025-02-27"])
@pytest.mark.parametrize("change", ["correct", "forget"])
def test_what_the_person_changed_stands_when_its_source_grows(home, tmp_path, heading, change):
    source = put(tmp_path / "vault" / "server.md", f"{heading}\nThe server is old.")
    bring(home, source.parent)
    with embed(home) as soul:
        if change == "correct":
            soul.ok("memory", "remember", text="The server is new.", replaces=stored(home)[0].id)
        else:
            soul.ok("memory", "forget", id=stored(home)[0].id)
    own = ["The server is new."] if change == "correct" else []
    assert bring(home, source.parent).imported == 0
    for added in ("The server is loud.", "The server is loud.\nThe server is hot."):
        put(source, f"{heading}\nThe server is old.\n{added}")
        first, second = bring(home, source.parent), bring(home, source.parent)
        assert (first.imported, second.imported, second.notices) == (1, 0, [])
        assert "server.md: It has changed since you corrected" in first.notices[0]
        assert found(home, "server") == sorted([*own, added])


def test_an_edited_section_replaces_only_its_own_earlier_version(home, tmp_path):
    for hour in (9, 10, 9):
        text = f"## 2025-02-27\nStandup at {hour}.\n## 2025-02-28\nRain.\n## People\nAna\nDesk {hour}"
        vault = put(tmp_path / "vault" / "log.md", text).parent
        bring(home, vault)
        assert sorted(live(home)) == [f"## People\nAna\nDesk {hour}", "Rain.", f"Standup at {hour}."]
        assert bring(home, vault).imported == 0


def test_an_entry_forgotten_in_one_project_is_not_imported_into_another(home, tmp_path):
    source = put(tmp_path / "a.json", [chatgpt_chat("a", "The owl is back.")])
    bring(home, source), bring(home, source, project=put(tmp_path / "app" / "a", "").parent)
    with embed(home) as soul:
        soul.ok("memory", "forget", id=stored(home)[0].id)
    assert bring(home, source, project=put(tmp_path / "shop" / "a", "").parent).imported == 0
    assert not stored(home)


def early_import(home, source, format, rows):
    """The files as 0.1.0 wrote them. Each row is a key, a text and the first tag."""
    when = datetime.fromtimestamp(MARCH, UTC)
    written = [Entry(stable_id(format, key, text), text, when, (tag, format)) for key, text, tag in rows]
    folder = home / "imports" / f"{source.stem}-{stable_id(str(source))[:6]}"
    put(folder / f"00001-{format}.md", b"\n".join(map(entries.render, written)))
    put(folder / f".00001-{format}.ids", "\n".join(entry.id for entry in written))


def test_early_turns_get_conversations_and_are_not_doubled_though_the_mask_has_changed(home, tmp_path):
    said = ["Owls: use DB_PASSWORD=swordfish", "Owls: see task_test_validatesUserInput now"]
    source = put(tmp_path / "chats.json", [chatgpt_chat("a", *said, "Owls again"), chatgpt_chat("b", "Owls apart")])
    early = [f"User: {said[0]}", f"Assistant: Owls: see ta{MASK} now", "User: Owls apart"]
    early_import(home, source, "chatgpt", zip(["a 1", "a 2", "b 1"], early, "aab", strict=True))

    def conversation():
        with embed(home) as soul:
            return len(soul.ok("memory", "get", id=stored(home)[1].id, around=5)["conversation"])

    before = conversation()
    assert bring(home, source).imported == 1
    assert [(turn.conversation, turn.title) for turn in stored(home)] == [(name, name) for name in "aaba"]
    assert (before, conversation()) == (2, 3)


def test_a_note_that_was_imported_whole_is_not_doubled_by_its_sections(home, tmp_path):
    text = "## March 14, 2025 - Cache\nIt is warm.\n\n## March 15, 2025\nIt is cold."
    vault = put(tmp_path / "vault" / "log.md", text).parent
    early_import(home, vault, "markdown", [("log", f"log\n\n{text}", "log.md")])
    assert bring(home, vault).imported == 0
    put(vault / "log.md", f"{text}\n## March 16, 2025\nIt is gone.")
    assert bring(home, vault).imported == 1
    put(vault / "log.md", f"{text.replace('cold', 'cool')}\n## March 16, 2025\nIt is gone.")
    bring(home, vault)
    assert sorted(live(home)) == ["Cache\nIt is warm.", "It is cool.", "It is gone."]


@pytest.mark.parametrize("zipped", [False, True])
def test_private_notes_and_conflict_copies_stay_out(home, tmp_path, zipped):
    files = {
        "vault/.soulignore": "Private/",
        "vault/.obsidian/app.json": json.dumps({"userIgnoreFilters": ["notes/Health"]}),
        "vault/Private/diary.md": "# diary",
        "vault/notes/Health/knee.md": "# knee",
        "vault/notes/pay.md": "---\nprivate: true\n---\n# pay",
        "vault/notes/plan (conflicted copy).md": "# plan",
        "vault/notes/plan.md": "# plan",
    }
    put_all(tmp_path, files)
    report = bring(home, pack(tmp_path / "a.zip", files) if zipped else tmp_path / "vault")
    assert (live(home), report.skipped["private notes"]) == (["# plan"], 3)
    assert bring(home, tmp_path / "vault" / "notes").imported == 0


def test_an_ambiguous_date_is_settled_by_its_neighbours_or_named(home, tmp_path):
    names = ["a/03-04-2025.md", "a/04-26-2025.md", "b/03-04-2025.md"]
    put_all(tmp_path / "vault", {name: name for name in [*names, "c.md"]})
    report = bring(home, tmp_path / "vault")
    days = {entry.tags[0]: entry.when.date() for entry in stored(home)}
    assert [days[name] for name in names] == [date(2025, 3, 4), date(2025, 4, 26), date(2025, 4, 3)]
    assert [notice.partition(":")[0] for notice in report.notices] == [names[2]]
    assert report.added.undated == 1


@pytest.mark.parametrize("with_others", [True, False])
@pytest.mark.parametrize(
    "change", [{".soulignore": "diary.md"}, {"diary.md": "---\nprivate: true\n---\nOwls scare me."}]
)
def test_a_note_that_was_made_private_is_forgotten_at_the_next_import(home, tmp_path, change, with_others):
    vault, others = tmp_path / "vault", ["birds\n\nOwls hunt."] * with_others
    put_all(vault, {"diary.md": "Owls scare me."} | ({"birds.md": "Owls hunt."} if with_others else {}))
    bring(home, vault)
    put_all(vault, change)
    assert "would be forgotten" in bring(home, vault, dry_run=True).notices[0]
    assert len(live(home)) == 1 + with_others
    assert "Forgotten: 1 entry" in bring(home, vault).notices[0]
    assert found(home, "owls") == others


def test_a_rule_that_cannot_be_read_forgets_no_import(home, tmp_path):
    vault = put(tmp_path / "vault" / "birds.md", "Owls hunt.").parent
    bring(home, vault)
    put(vault / ".obsidian" / "app.json", "{broken")
    with pytest.raises(SoulError, match="cannot be read"):
        bring(home, vault)
    assert live(home) == ["birds\n\nOwls hunt."]


def test_a_turn_is_not_doubled_when_more_of_it_is_masked_than_at_its_first_import(home, tmp_path):
    said = "Use DB_PASSWORD={}, and the password for the router is hunter2x"
    source = put(tmp_path / "chats.json", [chatgpt_chat("a", said.format("swordfish"))])
    early = f"User: {said.format(MASK)}"
    turn = Entry(stable_id("chatgpt", "a 1", early), early, datetime.fromtimestamp(MARCH, UTC), conversation="a")
    put(home / "imports" / "chats" / "00001-chatgpt.md", entries.render(turn))
    assert bring(home, source).imported == 0
