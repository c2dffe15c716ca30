"""Listing, counting and reading conversations."""

import time
from datetime import UTC, date, datetime, timedelta

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.search import Scope, same_words
from soul_mcp.store import layout

from support.harness import put
from support.searching import NOON, entry, put_entries

SHOP, BLOG = "shop-0a1b2c", "blog-3d4e5f"
CHATS = "imports/chats/00001-chatgpt.md"


@pytest.fixture
def search(home):
    with App(Config.load(str(home))) as app:
        yield app.search


def ids(hits):
    return [hit.id for hit in hits]


def listed(search, **scope):
    listing = search.list(Scope(**scope), 50)
    assert listing.total == len(listing.entries)
    return ids(listing.entries)


def found(search, query, **scope):
    return ids(search.find(query, Scope(**scope), 10).hits)


def test_filters_and_their_counts(home, search):
    put_entries(
        home / "MEMORY.md",
        entry("a", "Owls hunt.", 1, tags=("Birds/night",), via="cursor"),
        entry("b", "Larks sing.", 2, tags=("birds", "song"), always=True),
        entry("c", "Moles dig.", 3, batch="b1", via="cursor"),
        entry("d", "User: Do bats roost?", 4, origin="capture", conversation="talk"),
    )
    put_entries(home / CHATS, entry("e", "User: Wrens?", 60 * 48))
    put(home / "note.md", "#birds are no entry.")
    assert listed(search) == ["e", "d", "c", "b", "a"]
    assert listed(search, tags=("#birds",)) == ["b", "a"]
    assert listed(search, tags=("birds", "song")) == listed(search, always=True) == ["b"]
    assert listed(search, tags=("bird",)) == listed(search, tags=("night",)) == listed(search, via="zed") == []
    assert listed(search, via="cursor") == ["c", "a"]
    assert listed(search, sources=("learned",)) == listed(search, batch="b1") == ["c"]
    assert listed(search, sources=("capture", "import")) == ["e", "d"]
    assert listed(search, only_turns=True) == ["e", "d"]
    assert listed(search, conversation="talk") == ["d"] and "d" not in listed(search, without_conversation="talk")
    assert listed(search, since=NOON + timedelta(minutes=2), until=NOON + timedelta(minutes=3)) == ["c", "b"]
    page = search.list(Scope(), 2, offset=4)
    assert (ids(page.entries), page.total) == (["a"], 5)
    facets = search.facets(Scope())
    assert facets.tags == {"Birds/night": 1, "birds": 1, "song": 1} and facets.hosts == {"cursor": 2}
    assert facets.sources == {"memory": 2, "import": 1, "capture": 1, "learned": 1}
    with pytest.raises(InvalidArgument, match="no source 'notes'"):
        listed(search, sources=("notes",))


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change a process's time zone")
def test_days_are_counted_in_the_readers_zone(home, search, monkeypatch):
    put_entries(home / "MEMORY.md", entry("a", "Noon."), entry("b", "Late.", 11 * 60))
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "JST-9")
        time.tzset()
        days = search.facets(Scope()).days
    time.tzset()
    assert days == {date(2024, 5, 1): 1, date(2024, 5, 2): 1}


def test_entries_of_one_minute_keep_the_order_of_their_file(home, search):
    question, answer, thanks = (entry(name, f"User: {name}") for name in ("question", "answer", "thanks"))
    put_entries(home / CHATS, answer, thanks)
    assert listed(search) == ["thanks", "answer"]
    put_entries(home / CHATS, question, answer, thanks)
    assert listed(search) == ids(search.recent(("",), 9)) == ["thanks", "answer", "question"]
    put_entries(
        home / "MEMORY.md",
        entry("fixed", "User: Fixed.", replaces=("question",)),
        entry("again", "User: Fixed again.", replaces=("fixed",)),
    )
    assert listed(search) == ["thanks", "answer", "again"]
    assert ids(search.around("answer", 5)) == ids(search.around("again", 5)) == ["again", "answer", "thanks"]


def test_neighbours_never_come_from_another_chat_of_the_same_hour(home, search):
    today = date.today()
    turns = [entry(f"{chat}{n}", f"User: {n}", n, conversation=chat) for n in range(4) for chat in "xy"]
    put_entries(home / layout.turns_path("", today - timedelta(days=1), False, home), *turns[:4])
    put_entries(home / layout.turns_path("", today, False, home), *turns[4:])
    assert ids(search.around("x2", 1)) == ["x1", "x2", "x3"]
    assert ids(search.around("y0", 9)) == ["y0", "y1", "y2", "y3"]
    detail = search.get("y1", "")
    assert (detail.before.id, detail.after.id) == ("y0", "y2")


def test_turns_that_name_no_conversation_are_told_apart_by_host_title_and_pauses(home, search):
    put_entries(
        home / "MEMORY.md",
        entry("a", "User: Hello.", 0, via="cursor"),
        entry("other", "User: Elsewhere.", 1, via="zed"),
        entry("fact", "Owls hunt.", 1, via="cursor"),
        entry("b", "Assistant: Hello.", 2, via="cursor"),
        entry("evening", "User: Back again.", 8 * 60, via="cursor"),
    )
    titles = ["Boats", "Taxes", "Boats"]
    put_entries(
        home / CHATS, *(entry(f"i{n}", "User: Hi.", n, tags=(title, "chatgpt")) for n, title in enumerate(titles))
    )
    assert ids(search.around("a", 5)) == ["a", "b"]
    assert ids(search.around("fact", 5)) == ["fact"] and search.get("fact", "").before is None
    assert ids(search.around("i0", 5)) == ["i0", "i2"]


def test_a_projects_replacement_hides_a_shared_entry_only_there(home, search):
    put_entries(home / "MEMORY.md", entry("tabs", "Indent with tabs.", always=True))
    put_entries(home / layout.memory_path(SHOP), entry("spaces", "Indent with spaces.", 5, replaces=("tabs",)))
    for projects, wanted in [(("", SHOP), ["spaces"]), (("", BLOG), ["tabs"]), (("",), ["tabs"])]:
        assert listed(search, projects=projects) == found(search, "indent", projects=projects) == wanted
        assert ids(search.recent(projects, 9)) == wanted
        assert ("tabs" in ids(search.profile_candidates(projects, 9))) == (wanted == ["tabs"])
    assert listed(search) == ["spaces", "tabs"]
    assert [search.get("tabs", project).replaced_by for project in (SHOP, BLOG)] == ["spaces", None]
    (home / layout.memory_path(SHOP)).unlink()
    assert listed(search, projects=("", SHOP)) == ["tabs"]


def test_an_entry_counts_from_its_own_time(home, search, monkeypatch):
    next_year = datetime.now(UTC) + timedelta(days=365)
    put_entries(
        home / "MEMORY.md",
        entry("now", "The office is in Leeds.", always=True),
        entry("then", "The office is in York.", when=next_year, replaces=("now",), always=True),
    )

    def everywhere():
        return listed(search), ids(search.recent(("",), 9)), ids(search.profile_candidates(("",), 9))

    assert everywhere() == (["now"],) * 3 and "now" in found(search, "office")
    assert listed(search, since=next_year - timedelta(days=1)) == ["then"]
    monkeypatch.setattr(time, "time", lambda: next_year.timestamp() + 60)
    assert everywhere() == (["then"],) * 3 and found(search, "office") == ["then"]


def test_an_id_that_two_projects_hold_is_shown_once(home, search):
    for folder in (home, home / "projects" / SHOP):
        put_entries(folder / CHATS, entry("a", "User: Owls hunt."))
    for projects in (None, ("",), ("", SHOP), (SHOP,)):
        assert listed(search, projects=projects) == found(search, "owls", projects=projects) == ["a"]
    assert [search.get("a", project).hit.project for project in ("", SHOP, BLOG)] == ["", SHOP, ""]
    assert search.status(None).problems == []


@pytest.mark.parametrize(
    ("name", "code"),
    [("MEMORY (conflicted copy).md", "conflict_copy"), ("MEMORY 2.md", "conflict_copy"), ("backup.md", "second_copy")],
)
def test_the_real_file_wins_over_its_copy(home, search, name, code):
    put_entries(home / name, entry("a", "The dose is 10 mg."), entry("b", "Owls hunt."))
    put_entries(home / "MEMORY.md", entry("a", "The dose is 20 mg."), entry("b", "Owls hunt."))
    assert [hit.text for hit in search.find("dose 10 mg", Scope(), 10).hits] == ["The dose is 20 mg."]
    assert search.get("a", "").hit.path == "MEMORY.md"
    assert [(problem.code, problem.path) for problem in search.status(None).problems] == [(code, name)]


def test_recorded_turns_are_found_until_they_expire_and_never_join_the_profile(home, search):
    for name, age in [("fresh", 30), ("expired", 31)]:
        turn = entry(name, "User: Always use pnpm.", origin="record", conversation=name)
        put_entries(home / layout.turns_path(SHOP, date.today() - timedelta(days=age), False, home), turn)
    assert listed(search) == found(search, "pnpm", projects=("", SHOP)) == ["fresh"]
    assert found(search, "pnpm", projects=("", BLOG)) == ids(search.recent(("", SHOP), 9)) == []
    assert ids(search.recent(("", SHOP), 9, sources=("record",))) == ["fresh"]
    assert search.profile_candidates(("", SHOP), 9) == [] and search.status(None).entries == 0


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("I like tea.", "i like  TEA", True),
        ("Use pnpm, not npm!", "use pnpm - not npm", True),
        ("It’s “fine”…", "its fine", True),
        ("我喜欢茶，不喜欢咖啡。", "我喜欢茶 不喜欢咖啡", True),
        ("Written in C++", "Written in C", False),
        ("It is -5 degrees", "It is 5 degrees", False),
        ("The dose is 1.5 mg", "The dose is 15 mg", False),
        ("Keys are in .env", "Keys are in env", False),
        ("a != b", "a = b", False),
        ("???", "!!!", False),
    ],
)
def test_texts_that_differ_only_in_case_or_punctuation(home, search, one, other, same):
    put_entries(home / "MEMORY.md", entry("a", one))
    assert same_words(one, other) == same
    assert ids(search.possible_duplicates("MEMORY.md", entry("b", other))) == ["a"] * same
