"""The profile: what it takes, in which order, and who gets it."""

import subprocess
import sys

import pytest

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.memory.record import UNQUOTED
from soul_mcp.store.author import Author, acting_as

from support.harness import embed, put_all
from support.searching import english_model, entry, put_entries


def profile(soul, **fields):
    return [row["text"] for row in soul.ok("context", "wake", **fields)["profile"]]


def remember_all(soul, *texts, **fields):
    return [soul.ok("memory", "remember", text=text, **fields)["id"] for text in texts]


def test_health_comes_first_then_what_is_marked_and_then_the_most_vital(home):
    vital = ["I'm allergic to peanuts.", "The user works at Northwind.", "Always use pnpm.", "Prefers tea to coffee."]
    with embed(home) as soul:
        remember_all(soul, "The door code is on the fridge.", always=True)
        ids = remember_all(soul, *vital)
        remember_all(soul, "Bought a standing desk.", "Resolution: read more books.", "Keep tasks small this week.")
        remember_all(soul, "Never use tabs.", always=False)
        woken = soul.ok("context", "wake")
        assert [row["text"] for row in woken["profile"]] == [vital[0], "The door code is on the fridge.", *vital[1:]]
        assert [row["id"] for row in woken["profile"][2:]] == ids[1:]
        assert soul.ok("memory", "list", always=True)["total"] == 5
        remember_all(soul, "The build is green again.")
        assert soul.ok("context", "wake")["profile"] == woken["profile"]


def test_a_repeat_is_shown_once_but_a_reversal_is_no_repeat(home):
    with embed(home) as soul:
        for day, text in enumerate(["Always use pnpm.", "Please always use pnpm", "Always use pnpm, never npm."], 1):
            remember_all(soul, text, when=f"2025-01-0{day}")
        remember_all(soul, "I prefer tabs to spaces.", "I prefer spaces to tabs.")
        assert profile(soul) == ["Always use pnpm, never npm.", "I prefer spaces to tabs.", "I prefer tabs to spaces."]


def test_replaced_forgotten_and_future_entries_are_not_in_it(home):
    with embed(home) as soul:
        leeds, vegan = remember_all(soul, "I live in Leeds.", "I am vegan.")
        remember_all(soul, "I live in Porto.", replaces=leeds)
        remember_all(soul, "I work at Globex.", when="2999-01-01")
        soul.ok("memory", "forget", id=vegan)
        assert profile(soul) == ["I live in Porto."]


def test_imports_and_other_peoples_words_are_never_judged_to_belong(home):
    put_entries(home / "imports/chats.md", entry("a1", "User: I am allergic to kiwi."))
    put_entries(
        home / "MEMORY.md",
        entry("b1", "User: I am allergic to eggs.", origin="capture"),
        entry("b2", "Assistant: Always back up first."),
        entry("b3", "My name is Priya."),
        entry("b4", "Tom prefers Emacs."),
        entry("b5", "Priya prefers Vim."),
        entry("b6", "User: never use emojis"),
    )
    with embed(home) as soul:
        assert profile(soul) == ["My name is Priya.", "User: never use emojis", "Priya prefers Vim."]


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_hand_written_list_gives_the_lines_that_matter(home, save):
    errands = "".join(f"- Errand {number} is done\n" for number in range(400))
    text = f"# Memory\n\n## Preferences\n- Window seats\n\n## Allergies\n- Eggs\n\n## Misc\n{errands}"
    text += "- **Diet:**\n  - no soy\n- The desk arrived\n"
    put_all(home, {"MEMORY.md": save(text)})
    with embed(home) as soul:
        assert profile(soul) == ["- **Diet:**\n  - no soy", "Allergies:\n- Eggs", "Preferences:\n- Window seats"]


def test_a_full_profile_keeps_the_most_vital_and_says_so(home):
    tastes = [entry(f"t{n}", f"I dislike the colour that has the number {n} in the catalogue.", n) for n in range(400)]
    put_entries(home / "MEMORY.md", entry("first", "I have a peanut allergy.", -1), *tastes)
    with embed(home) as soul:
        woken = soul.ok("context", "wake")
    assert woken["profile"][0]["id"] == "first" and 3_800 < limits.size(woken["profile"]) <= 4_001
    assert [problem["code"] for problem in woken["problems"]] == ["profile_cut"]


def test_a_projects_rules_stay_in_it_while_the_person_is_known_outside(home, tmp_path):
    put_all(tmp_path, {"shop/.git/HEAD": "", "blog/.git/HEAD": ""})
    with embed(home, cwd=tmp_path / "shop") as soul:
        remember_all(soul, "Always use pnpm.", "I am allergic to peanuts.")
        remember_all(soul, "Keep answers short.", shared=True)
    with embed(home, cwd=tmp_path / "blog") as soul:
        assert profile(soul) == ["Keep answers short."]
    with embed(home) as soul:
        assert profile(soul) == ["I am allergic to peanuts.", "Keep answers short."]
        assert "Always use pnpm." in profile(soul, project="shop")


def test_the_vector_adds_a_wording_that_no_pattern_knows_and_wake_loads_no_model(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    with embed(home) as soul:
        remember_all(soul, "Sesame makes my throat swell up.", "The invoice was paid.")
        soul.ok("memory", "recall", query="invoice")
    code = (
        "import sys; from soul_mcp.app import App; from soul_mcp.config import Config;"
        "entries = App(Config.load(sys.argv[1])).services.context.wake().profile.entries;"
        "print([hit.text for hit in entries], {'numpy', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, home], text=True).split(" set") == [
        "['Sesame makes my throat swell up.']",
        "()\n",
    ]


def test_identity_and_user_files_load_unless_private(home):
    files = {"SOUL.md": "I am Wren.", "IDENTITY.md": "A heron.", "USER.md": "Priya, in Porto."}
    put_all(home, files | {"system/pad.md": "---\nprivate: true\n---\nA secret plan."})
    with embed(home) as soul:
        molted = soul.ok("context", "molt", summary="Done.")
        assert all(text in molted["context"] for text in files.values())
        assert "secret" not in molted["context"] + (home / molted["journal"]).read_text("utf-8")
        put_all(home, {".soulignore": "USER.md\njournal/\n"})
        woken = soul.ok("context", "wake")
    assert "Priya" not in woken["context"] and woken["last_molt"] is None


def test_a_long_summary_keeps_its_end(home):
    with embed(home) as soul:
        soul.ok("context", "molt", summary="Asked for refunds. " + "More detail. " * 6_000 + "Next: ship them.")
        last = soul.ok("context", "wake")["last_molt"]
    assert last["summary"].startswith("Asked for refunds.") and last["summary"].endswith("Next: ship them.")
    assert "cut" in last


def test_wake_tells_how_the_last_conversation_ended_until_a_molt_follows(home):
    with App(Config.load(str(home))) as app, acting_as(Author("codex")):
        for number in range(10):
            app.services.memory.record.add("one", "User", f"Start on wishlist part {number}")
        app.services.memory.record.add("one", "Assistant", "Started.")
    with embed(home) as soul:
        woken = soul.ok("context", "wake")
        last = woken["last_conversation"]
        assert (last["host"], last["requests"][-1], last["answer"]) == ("codex", "Start on wishlist part 9", "Started.")
        assert woken["recent"] == []
        soul.ok("context", "molt", summary="Began the wishlist.")
        assert "last_conversation" not in soul.ok("context", "wake")


@pytest.mark.parametrize(
    ("text", "belongs"),
    [
        ("Jordan (the user) is deaf in one ear.", True),
        ("The user, Jordan, lives in Ghent.", True),
        ("Timezone is IST.", True),
        ("The user gets annoyed when answers end with a question.", True),
        ("User corrected me: dates should be day first.", True),
        ("Der Nutzer möchte immer geduzt werden.", True),
        ("Jordan's colleague Mina is allergic to eggs.", False),
        ("The novel's main character is allergic to cats.", False),
    ],
)
def test_it_is_told_whom_a_statement_is_about_however_that_is_put(home, text, belongs):
    with embed(home) as soul:
        soul.ok("memory", "remember", text=text)
        assert profile(soul) == [text] * belongs


@pytest.fixture(params=["words", "model"])
def memory(home, monkeypatch, request):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()) if request.param == "model" else "off")
    with App(Config.load(str(home))) as app:
        yield app.services.memory


def loaded(memory):
    memory.catch_up()
    return [hit.text for hit in memory.profile().entries]


def test_wording_is_evidence_and_no_veto(memory):
    vital = ["I had a kidney transplant and cannot take NSAIDs.", "Always use pnpm for this project."]
    for text in (*vital, "Uses a blind index for email search."):
        memory.remember(text)
    assert loaded(memory) == vital
    assert [hit.text for hit in memory.profile().rules] == vital[1:]


def test_a_template_and_the_agents_name_say_nothing_of_the_person(home, memory):
    template = "## About me\n- **Name:** _Your name_\n- **Timezone:**\n"
    put_all(home, {"SOUL.md": "# Soul\n\nMy name is Wren.\n", "MEMORY.md": template})
    for text in ("My name is Wren.", "Priya prefers Vim."):
        memory.remember(text)
    assert loaded(memory) == ["Priya prefers Vim."]


def test_chinese_headings_give_their_items(home, memory):
    put_all(home, {"MEMORY.md": "## 过敏\n- 核桃\n\n## 偏好\n- 安静的餐厅\n\n## 待办\n- 交水费\n"})
    assert loaded(memory) == ["过敏:\n- 核桃", "偏好:\n- 安静的餐厅"]


def test_a_row_is_dated_and_comes_with_its_update(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    with embed(home) as soul:
        (old,) = remember_all(soul, "I am vegetarian", when="2024-01-05")
        (new,) = remember_all(soul, "I eat meat again", when="2025-03-01")
        soul.ok("memory", "recall", query="meat")
        row = next(row for row in soul.ok("context", "wake")["profile"] if row["id"] == old)
    assert (row["when"], row["later"]) == ("2024-01-05", {"id": new, "text": "I eat meat again", "when": "2025-03-01"})


def test_a_replacement_stays_in_or_out_and_the_reply_says_which(home):
    with embed(home) as soul:
        allergy, desk = remember_all(soul, "I am allergic to peanuts.", "Bought a desk.")
        reworded = soul.ok("memory", "remember", text="The satay incident: see the clinic's letter.", replaces=allergy)
        rule = soul.ok("memory", "remember", text="Always raise the desk.", replaces=desk)
        assert "every conversation" in reworded["loads"] and "not in the profile" in rule["loads"]
        remember_all(soul, "x " * 1_960, always=True)
        assert profile(soul) == ["The satay incident: see the clinic's letter."]
        remember_all(soul, "Always lower the desk.", replaces=rule["id"], always=True)
        remember_all(soul, "No longer allergic.", replaces=reworded["id"], always=False)
        assert profile(soul) == ["Always lower the desk."]


def test_keeping_one_of_two_keeps_its_place(memory):
    ids = [memory.remember(text).id for text in ("I am allergic to peanuts.", "The peanut test came back.")]
    memory.tidying.keep_one(ids[0], ids[1:])
    assert loaded(memory) == ["I am allergic to peanuts."]


@pytest.mark.parametrize("is_quotable", [True, False])
def test_a_row_comes_with_a_kept_turn_that_surely_updates_it(home, monkeypatch, is_quotable):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    said = ["can i take sertraline with cold medicine?", "doc upped my sertraline to 100. when will i notice"]
    put_entries(home / "MEMORY.md", entry("dose", "I take 50 mg of sertraline every day."))
    turns = [entry(f"t{n}", f"User: {text}", 5000 * (n + 1), conversation=f"c{n}") for n, text in enumerate(said)]
    put_entries(home / "imports/chats.md", *turns, entry("t2", "User: sertraline and coffee ok?", 20000))
    if not is_quotable:
        put_all(home, {f"{UNQUOTED}/t1/forgotten": ""})
    with App(Config.load(str(home), "none")) as app:
        app.services.memory.catch_up()
        (row,) = app.services.memory.profile().entries
    assert (row.id, row.later and row.later.id) == ("dose", "t1" if is_quotable else None)


def test_a_change_in_another_matter_is_not_shown_as_an_update(home, monkeypatch):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    with embed(home) as soul:
        (job,) = remember_all(soul, "Ravi is a site manager at Holloway.", when="2024-01-05", always=True)
        soul.ok("memory", "recall", query="Ravi")
        remember_all(soul, "Ravi moved to 5 Orchard Close on 9 May 2025.", when="2025-05-09")
        row = next(row for row in soul.ok("context", "wake")["profile"] if row["id"] == job)
    assert "later" not in row
