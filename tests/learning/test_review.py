import json
import shutil
from datetime import datetime

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.store.entries import Entry, new_id, render

from support.harness import embed, put
from support.learning import facts, record


def shown(review):
    return [turn["text"] for turn in review["turns"]]


def learn(soul, review, **change):
    turn = review["turns"][0]
    change = {"source": turn["id"], "quote": turn["text"], **change}
    return soul.ok("learn", "apply", batch=review["batch"], changes=[change])["ids"][0]


def import_chats(home, days):
    """One chat a day in January, each of eight long prompts and their answers."""
    turns = [
        Entry(new_id(), text, datetime(2024, 1, day, 9), conversation=f"chat{day}", title=f"Chat {day}")
        for day in range(1, days + 1)
        for number in range(8)
        for text in (f"User: Day {day}, point {number}. " + "I have more to say. " * 10, "Assistant: I see.")
    ]
    put(home / "imports/chats/00001-chatgpt.md", b"\n".join(map(render, turns)))


def test_with_nothing_to_review_there_is_no_batch(home):
    record(home, "ok, thanks", "Assistant: You are welcome.")
    with embed(home) as soul:
        for source in ("conversations", "imports", "memories"):
            review = soul.ok("learn", "review", source=source)
            assert (review["batch"], review["turns"], review["memories"], review["remaining"]) == (None, [], [], 0)


def test_a_review_is_economical(home):
    answer = "Assistant: " + "A long explanation. " * 200 + "Which database shall we use?"
    log = "```\n" + "ERROR the worker died\n" * 500 + "```"
    record(
        home,
        "Always use pnpm.",
        "go ahead",
        answer,
        "Postgres.",
        f"I never use Docker.\n{log}",
        log,
        "fix it",
        "always use pnpm.",
    )
    with embed(home) as soul:
        review = soul.ok("learn", "review")
    reply, paste, repeat = review["turns"]
    assert (reply["text"], reply["after"]) == ("Postgres.", "Which database shall we use?")
    assert paste["text"].startswith("I never use Docker.\n[paste: ") and repeat["text"] == "always use pnpm."
    assert len(json.dumps(review["turns"])) < 600


def test_the_same_words_on_another_day_are_no_repeat(home):
    record(home, "I ran 5 km today.", days_ago=1)
    record(home, "I ran 5 km today.")
    with embed(home) as soul:
        assert shown(soul.ok("learn", "review")) == ["I ran 5 km today."] * 2


def test_only_apply_spends_the_turns(home):
    record(home, "The walrus cluster moved to Oslo.")
    with embed(home) as soul:
        touched = soul.ok("memory", "remember", text="The walrus cluster is in Bergen.")["id"]
        soul.ok("memory", "remember", text="Tea is taken with milk.")
        review = soul.ok("learn", "review")
        assert [memory["id"] for memory in review["memories"]] == [touched]
        assert soul.ok("learn", "review") == review
        assert soul.ok("learn", "apply", batch=review["batch"], changes=[])["ids"] == []
        record(home, "Assistant: How many nodes has it?", "Twelve.")
        (turn,) = soul.ok("learn", "review")["turns"]
    assert (turn["text"], turn["after"]) == ("Twelve.", "How many nodes has it?")


def test_imports_come_newest_first_and_resume_also_on_another_clone(home, tmp_path):
    import_chats(home, days=20)
    with embed(home) as soul:
        assert soul.ok("learn", "review")["batch"] is None
        review = soul.ok("learn", "review", source="imports")
        assert review["turns"][0]["conversation"] == "Saturday, Chat 20"
        soul.ok("learn", "apply", batch=review["batch"], changes=[])
    seen = shown(review)
    clone = shutil.copytree(home, tmp_path / "clone", ignore=shutil.ignore_patterns(".state", ".history"))
    with embed(clone) as soul:
        while review["remaining"]:
            review = soul.ok("learn", "review", source="imports")
            soul.ok("learn", "apply", batch=review["batch"], changes=[])
            seen += shown(review)
        assert soul.ok("learn", "review", source="imports")["batch"] is None
    expected = [f"Day {day}, point {number}" for day in range(20, 0, -1) for number in range(8)]
    assert [text.partition(".")[0] for text in seen] == expected


def test_a_private_import_is_not_reviewed(home):
    import_chats(home, days=1)
    put(home / ".soulignore", "imports/chats/\n")
    with embed(home) as soul:
        assert soul.ok("learn", "review", source="imports")["turns"] == []


def test_a_fact_goes_to_the_project_of_its_turn_unless_it_is_shared(home, tmp_path):
    shop, blog = (put(tmp_path / name / "README.md", "").parent for name in ("shop", "blog"))
    record(home, "The shop runs on Postgres.", project=shop)
    with embed(home, project=str(blog)) as other:
        assert other.ok("learn", "review")["batch"] is None
    with embed(home) as desktop:
        review = desktop.ok("learn", "review")
        assert review["project"].startswith("shop-")
        fact = learn(desktop, review, text="The shop runs on Postgres.")
        assert desktop.ok("memory", "get", id=fact)["path"] == f"projects/{review['project']}/MEMORY.md"
        record(home, "I am allergic to peanuts.", project=shop)
        fact = learn(desktop, desktop.ok("learn", "review"), text="Is allergic to peanuts.", shared=True)
        assert desktop.ok("memory", "get", id=fact)["path"] == "MEMORY.md"


def test_tidying_merges_a_group_and_leaves_a_reviewed_one_alone(home):
    repeats = ["Always use pnpm to install packages.", "Always use pnpm to install the packages here."]
    others = ["The staging database runs on Postgres 15.", "The staging database runs on Postgres 16."]
    with embed(home) as soul:
        ids = [soul.ok("memory", "remember", text=text)["id"] for text in repeats + others]
        review = soul.ok("learn", "review", source="memories")
        groups = {memory["id"]: memory["group"] for memory in review["memories"]}
        assert groups[ids[0]] == groups[ids[1]] != groups[ids[2]] == groups[ids[3]]
        soul.ok("learn", "apply", batch=review["batch"], changes=[{"text": "Always use pnpm.", "replaces": ids[:2]}])
        assert facts(home) == sorted(["Always use pnpm.", *others])
        assert soul.ok("learn", "review", source="memories")["batch"] is None
        soul.ok("learn", "undo", batch=review["batch"])
    assert facts(home) == sorted(repeats + others)


def test_tidying_shows_a_profile_that_is_over_its_budget(home):
    with embed(home) as soul:
        for number in range(6):
            words = " ".join(f"w{number}{word:03}" for word in range(120))
            soul.ok("memory", "remember", text=words, always=True)
        review = soul.ok("learn", "review", source="memories")
        assert [memory["group"] for memory in review["memories"]] == ["profile"] * 6
        changes = [{"text": one["text"], "replaces": [one["id"]], "always": False} for one in review["memories"][:3]]
        soul.ok("learn", "apply", batch=review["batch"], changes=changes)
        assert soul.ok("context", "wake")["problems"] == []


def test_captured_turns_are_reviewed_and_imported_notes_are_not(home):
    note = Entry(new_id(), "A note about walruses.", datetime(2024, 1, 1, 9))
    put(home / "imports/notes/00001-markdown.md", render(note))
    put(home / "MEMORY.md", "## 2026-01-05 10:00 <!-- id=aaaaaaaaaaaa origin=capture -->\nUser: I keep bees.\n")
    with embed(home) as soul:
        assert soul.ok("learn", "review", source="imports")["batch"] is None
        review = soul.ok("learn", "review")
        assert (shown(review), review["memories"]) == (["I keep bees."], [])
        learn(soul, review, text="Keeps bees.")
        assert soul.ok("learn", "review")["batch"] is None


def test_the_conversations_of_a_private_project_are_not_reviewed(home, tmp_path):
    record(home, "The merger is in June.", project=put(tmp_path / "secret" / "README.md", "").parent)
    put(home / ".soulignore", "projects/secret-*/\n")
    with embed(home) as soul:
        assert soul.ok("learn", "review")["turns"] == []


def test_the_count_of_waiting_turns_follows_the_record_and_the_reviews(home):
    with App(Config.load(str(home))) as app:
        learning = app.services.learning
        record(home, "I keep bees.", "Assistant: Noted.")
        assert (learning.backlog.count_turns("conversations"), learning.backlog.count_turns("imports")) == (2, 0)
        learning.apply(learning.review().batch, [])
        assert learning.backlog.count_turns("conversations") == 0
        record(home, "thanks")
        assert learning.backlog.count_turns("conversations") == 0
        record(home, "I keep goats too.")
        assert learning.backlog.count_turns("conversations") == 2


def test_only_the_prompts_that_may_tell_something_are_shown_and_counted(home):
    for number in range(40):
        told = f"I have {number} hives. " + "I keep my bees by the river. " * 15
        record(home, told, "Assistant: I see.", "go on", f"fix the failing test in file{number}.py")
    with embed(home) as soul:
        review = soul.ok("learn", "review")
        assert review["remaining"] > 0 and len(review["turns"]) + review["remaining"] == 40
        assert "file7.py" in str(soul.ok("memory", "recall", query="failing test in file7.py")["hits"])


def test_a_memory_is_shown_whole(home):
    text = "The walrus proposal has these goals. " + "Reach more readers. " * 100 + "The budget is 900."
    record(home, "Add a goal to the walrus proposal.")
    with embed(home) as soul:
        soul.ok("memory", "remember", text=text)
        assert [memory["text"] for memory in soul.ok("learn", "review")["memories"]] == [text]


def test_a_conversation_keeps_its_mark_when_its_first_prompt_is_a_repeat(home):
    record(home, "I live in Oslo.", "I keep bees.", conversation="first")
    record(home, "I live in Oslo.", "I keep goats.", conversation="second")
    with embed(home) as soul:
        turns = soul.ok("learn", "review")["turns"]
    assert [turn["text"] for turn in turns if "conversation" in turn] == ["I keep bees.", "I live in Oslo."]
