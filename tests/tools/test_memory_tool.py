"""The memory tool: what its results hold and what they cost."""

import json
from datetime import date, timedelta

import pytest

from soul_mcp import limits

from support.harness import Answer, Endpoint, embed, texts


@pytest.fixture
def soul(home):
    with embed(home) as session:
        yield session


def test_remember_then_recall(soul):
    fields = {"text": "The boiler was serviced.", "when": "2026-03-14T09:30:15+01:00", "tags": ["house"]}
    stored = soul.ok("memory", "remember", **fields)
    assert soul.ok("memory", "remember", **fields) == {**stored, "duplicate": True}
    hit = {**fields, "id": stored["id"], "when": "2026-03-14T09:30+01:00", "path": "MEMORY.md"}
    assert soul.ok("memory", "recall", query="boiler") == {"status": "ok", "hits": [hit], "mode": "lexical"}
    assert texts(soul, "giraffe") == []


def test_filters(soul):
    soul.ok("memory", "remember", text="Tea in January", when="2026-01-31T23:00", tags=["cold"])
    soul.ok("memory", "remember", text="Tea in July", when="2026-07-01")
    assert texts(soul, "tea", until="2026-01-31") == texts(soul, "tea", tags=["cold"]) == ["Tea in January"]
    assert texts(soul, "tea", since="2026-07-01", until="2026-07-01") == ["Tea in July"]
    assert len(texts(soul, "tea", limit=1)) == 1


def test_one_item_of_a_hand_written_list_does_not_take_the_others_with_it(home):
    home.mkdir(exist_ok=True)
    (home / "MEMORY.md").write_bytes(written := b"## Likes\n- Coffee\n- Neovim\n\n## Pets\n- A cat\n")
    with embed(home) as soul:
        likes, pets = (soul.ok("memory", "recall", query=word)["hits"][0]["id"] for word in ("coffee", "cat"))
        for action, fields in (("forget", {"id": likes}), ("remember", {"text": "Tea", "replaces": likes})):
            refused = soul.call("memory", action, **fields)
            assert refused["error_code"] == "NOT_ALLOWED" and "replace" in refused["message"]
        assert (home / "MEMORY.md").read_bytes() == written
        soul.ok("memory", "forget", id=pets)
        soul.ok("memory", "remember", text="- Tea\n- Neovim", replaces=likes)
        assert texts(soul, "neovim coffee cat") == ["- Tea\n- Neovim"]


def test_get_shows_neighbours_and_what_was_replaced(soul):
    old = soul.ok("memory", "remember", text="Standup is at 9.", when="2026-01-01")["id"]
    before = soul.ok("memory", "remember", text="The team grew.", when="2026-01-02")["id"]
    new = soul.ok("memory", "remember", text="Standup is at 10.", when="2026-01-03", replaces=old)["id"]
    after = soul.ok("memory", "remember", text="Long. " * 999, when="2026-01-04")["id"]
    detail = soul.ok("memory", "get", id=new)
    assert (detail["text"], detail["before"]["id"], detail["after"]["id"]) == ("Standup is at 10.", before, after)
    assert detail["after"]["excerpt"] is True
    assert [row["text"] for row in detail["replaces"]] == ["Standup is at 9."]
    assert soul.ok("memory", "get", id=old)["replaced_by"] == new
    assert texts(soul, "standup")[0] == "Standup is at 10."


def test_forget_and_restore(soul):
    entry = soul.ok("memory", "remember", text="The key is under the mat.")["id"]
    assert soul.ok("memory", "forget", id=entry)["id"] == entry
    assert texts(soul, "key mat") == []
    soul.ok("memory", "restore", id=entry)
    assert texts(soul, "key mat") == ["The key is under the mat."]
    for action in ("get", "forget", "restore"):
        assert soul.call("memory", action, id="../missing")["error_code"] == "NOT_FOUND"


def test_a_huge_entry_is_an_excerpt_in_recall_and_pages_in_get(soul):
    text = "filler " * 150_000 + "The zeppelin leaves at noon."
    entry = soul.ok("memory", "remember", text=text)["id"]
    (hit,) = soul.ok("memory", "recall", query="zeppelin")["hits"]
    assert (hit["excerpt"], "zeppelin" in hit["text"], hit["text"] in text) == (True, True, True)
    read, offset = "", 0
    while offset is not None:
        page = soul.ok("memory", "get", id=entry, offset=offset)
        read, offset = read + page["text"], page.get("next_offset")
    assert read == text


def test_many_long_hits_come_in_pages(soul):
    stored = {soul.ok("memory", "remember", text=f"Walrus {n}. " + "Padding here. " * 60)["id"] for n in range(40)}
    first = soul.ok("memory", "recall", query="walrus", limit=40)
    rest = soul.ok("memory", "recall", query="walrus", limit=40, offset=first["next_offset"])
    assert "next_offset" not in rest
    assert sorted(hit["id"] for hit in first["hits"] + rest["hits"]) == sorted(stored)


def test_ten_hits_cost_little_more_than_their_text(soul):
    for number in range(10):
        soul.ok("memory", "remember", text=f"Otter number {number} lives by the river.")
    result = soul.ok("memory", "recall", query="otter")
    assert len(result["hits"]) == 10
    for hit in result["hits"]:
        hit.pop("later", None)
    assert len(limits.to_json(result)) - sum(len(hit["text"]) for hit in result["hits"]) < 900


def test_an_unreadable_note_is_named(soul, home):
    home.mkdir()
    (home / "old.md").write_bytes("café".encode("latin-1"))
    for result in (soul.ok("memory", "recall", query="cafe"), soul.ok("memory", "stats")):
        assert [problem["path"] for problem in result["problems"]] == ["old.md"]


def test_stats(soul, home):
    soul.ok("memory", "remember", text="One.")
    stats = soul.ok("memory", "stats")
    assert (stats["entries"], stats["mode"], stats["index_ready"]) == (1, "lexical", True)
    assert (stats["memory_exists"], stats["memory_size_bytes"]) == (True, (home / "MEMORY.md").stat().st_size)
    assert {"soul_path", "memory_path", "provider", "soul_exists", "soul_size_bytes"} <= set(stats)


def test_ask_without_a_provider_sends_nothing_and_gives_a_brief(home, monkeypatch):
    with Endpoint() as model:
        monkeypatch.setenv("ANTHROPIC_API_KEY", "inherited")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        with embed(home) as soul:
            entry = soul.ok("memory", "remember", text="The cat is called Miso.")["id"]
            result = soul.call("memory", "ask", question="What is the cat called?")
            assert soul.ok("memory", "stats")["entries"] == 1
    assert (result["status"], result["env_var"], model.requests) == ("disabled", "SOUL_PROVIDER", [])
    assert ("Miso" in result["brief"], result["sources"][0]["id"]) == (True, entry)


def test_ask_keeps_a_conversation_until_reset(home):
    with Endpoint("Miso, of course.", Answer("It is", cut_off=True)) as model, embed(home, env=model.env()) as soul:
        entry = soul.ok("memory", "remember", text="The cat is called Miso.")["id"]
        first = soul.ok("memory", "ask", question="What is the cat called?", remember=False)
        assert (first["answer"], first["sources"][0]["id"], "id" in first) == ("Miso, of course.", entry, False)
        assert soul.ok("memory", "ask", question="Sure?", remember=False)["cut_off"] is True
        soul.ok("memory", "reset")
        kept = soul.ok("memory", "ask", question="Anything else?")["id"]
        assert "Anything else?" in soul.ok("memory", "get", id=kept)["text"]
    assert ["of course" in request.text for request in model.requests] == [False, True, False]


def test_only_changes_are_recorded_as_activity(soul, home):
    entry = soul.ok("memory", "remember", text="Once.")["id"]
    soul.ok("memory", "remember", text="Once.")
    soul.ok("memory", "recall", query="once")
    soul.call("memory", "ask", question="Once?")
    soul.call("memory", "forget", id="missing")
    soul.ok("memory", "forget", id=entry)
    soul.ok("soul", "config", delay_seconds=60, consultation_past_count=None)
    soul.ok("files", "write", path="a.md", text="x")
    soul.ok("context", "wake")
    soul.ok("context", "molt", summary="Done.")
    rows = map(json.loads, (home / ".state" / "activity.jsonl").read_bytes().strip().splitlines())
    assert [(row["action"], row["reasoning"]) for row in rows] == [
        ("memory remember", "test remember"),
        ("memory forget", "test forget"),
        ("files write", "test write"),
        ("context molt", "test molt"),
    ]


def test_an_event_that_could_be_past_or_coming_is_refused_with_both_dates(soul):
    coming = date.today() + timedelta(3)
    weekday, past = f"{coming:%A}", coming - timedelta(7)
    for when in (weekday, f"this {weekday}", f"{weekday} 9am", f"{coming.day} {coming:%B}"):
        refused = soul.call("memory", "remember", text="Dentist.", when=when)
        assert refused["error_code"] == "INVALID_ARGUMENT" and str(coming) in refused["message"]
    assert soul.ok("memory", "list", since=weekday)["entries"] == []
    for when, day in ((f"last {weekday}", past), (f"next {weekday}", coming), (f"{past:%d %B %Y}", past)):
        assert soul.ok("memory", "remember", text=f"Dentist, {when}.", when=when)["when"].startswith(str(day))
