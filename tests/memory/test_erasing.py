"""After purge and erase, the words are in no file of the home or the cache."""

import unicodedata

import pytest

from soul_mcp.exceptions import InvalidArgument, TooLarge
from soul_mcp.memory.phrase import Phrase
from soul_mcp.memory.writing import Addition
from soul_mcp.store import privacy
from soul_mcp.store.author import Author, acting_as

from support.exports import chatgpt_chat
from support.harness import put, put_all
from support.hooks import Conversation
from support.importing import bring
from support.keeping import contents, holding, live, purged, run, run_json


def cut(words, text):
    phrase = Phrase(words)
    return phrase.cut(text, phrase.pieces(text))


def record_texts(home):
    return b"".join(file.read_bytes() for file in home.glob(".state/record/*/*.md")).decode()


@pytest.mark.parametrize(
    "name", ["MEMORY.md.bak", "MEMORY.md~", "MEMORY.md.orig", "old/saved.md", ".stversions/MEMORY~20260101.md"]
)
def test_purge_reaches_a_copy_of_the_file_under_any_name(shared, home, tmp_path, name):
    gone = shared.memory.remember("The vault code is zyxheron.").id
    shared.memory.remember("Owls hunt.")
    copy = put(home / name, (home / "MEMORY.md").read_bytes())
    shared.memory.forgetting.forget(gone)
    assert purged(shared.memory) == 1
    assert not holding(tmp_path, "zyxheron")
    assert b"Owls hunt." in copy.read_bytes()


def test_erase_reaches_every_copy(garden, home, tmp_path):
    memory, notes, project = garden.memory, garden.notes, garden.home.relative(garden.home.workdir)
    with acting_as(Author("a-host", "about Zyxdana")):
        old = memory.remember("My partner is Zyxdana Quill.", shared=True).id
        memory.remember("I live alone.", replaces=old)
        single = memory.remember("I am single.").id
        memory.remember("I met ZYXDANA'S sister.", replaces=single)
        memory.remember("Her birthday is in May.", tags=["zyxdana quill"])
        memory.forgetting.forget(memory.remember("Zyxdana likes tea.").id)
        memory.writing.apply([Addition("Owns a cat.", quote="Well, Zyxdana gave me a cat", title="For Zyxdana")])
        memory.remember("Errands:\n- Milk\n- Call Zyxdana\n- Stamps")
        memory.record.add("one", "User", "Tell Zyxdana that I am late.")
        notes.write(f"{project}/system/pad.md", "Goal: ship. Then call Zyxdana. Then rest.\n")
        notes.write("people/Zyxdana Quill.md", "# Zyxdana\n\nPlays the oboe.\n")
        notes.replace("people/Zyxdana Quill.md", "oboe", "flute")
        notes.write("gone.md", "Zyxdana was here.\nSo was I.\n"), notes.delete("gone.md")
        notes.write("system/pad_append.json", '["people/Zyxdana Quill.md"]')
        garden.context.molt("Had lunch with Zyxdana. Fixed the build.")
    put_all(
        home,
        {
            "Private/zyxdana-letters/first.md": "Hello Zyxdana!\r\nall is well.\r\n",
            ".soulignore": "zyx*-letters/\n",
            ".trash/old.md": "Zyxdana rang.\n",
        },
    )
    assert memory.recall("zyxdana").hits

    before, shown = contents(home), memory.forgetting.erasing("zyxdana").find()
    assert contents(home) == before
    assert [row.text for row in shown.rows if row.kind == "older"] == ["I am single."]
    (whole_note,) = (row for row in shown.rows if row.kind == "note")
    assert "oboe" in whole_note.text and "flute" in whole_note.text
    memory.forgetting.erasing("zyxdana").carry_out(shown.keys(keep=[whole_note.key]))

    assert holding(tmp_path, "zyxd") == [] and not memory.forgetting.erasing("zyxdana").find().rows
    assert sorted(live(garden)) == ["Errands:\n- Milk\n- Stamps", "I live alone.", "Owns a cat."]
    assert [gone.text for gone in memory.forgetting.forgotten()] == ["I am single."]
    assert notes.read(f"{project}/system/pad.md")[0] == "Goal: ship. Then rest.\n"
    (person,) = notes.names("people")
    assert notes.read(person)[0] == "# [erased]\n\nPlays the flute.\n"
    assert person in notes.read("system/pad_append.json")[0]
    assert [saved.read() for saved in notes.history(person)] == [b"# [erased]\n\nPlays the oboe.\n"]
    assert notes.history("gone.md")[0].read() == b"So was I.\n"
    (letter,) = home.glob("Private/*/first.md")
    assert letter.read_bytes() == b"all is well.\r\n" and privacy.is_private(home, garden.home.relative(letter))
    assert [hit.text for hit in memory.recall("build").hits] == ["Fixed the build."]


@pytest.mark.parametrize(
    ("phrase", "text", "left"),
    [
        ("Ann", "Planning the annual trip.\nAsk Ann.\n", "Planning the annual trip.\n"),
        ("Ann Lee", "One. See [[ann-lee]] and\nmore. Met **Ann**\nLee today. Two.\n", "One. Two.\n"),
        ("Zoë", unicodedata.normalize("NFD", "- [ ] Call ZOË\n- [x] Rest\n"), "- [x] Rest\n"),
        ("Zoë", "See https://example.com/Zo%C3%AB now. Bye.", "Bye."),
        ("O'Neil", "a\r\nO’Neil came.\r\nb", "a\r\nb"),
        ("Ann", "---\ntags: [ann, work]\n---\nText.\n", "---\ntags: [erased, work]\n---\nText.\n"),
        ("Ann", "- Bob\n- Ann\n  - is vegan\n", "- Bob\n- [erased]\n  - is vegan\n"),
        ("Ann", "| a | b |\n|---|---|\n| Ann | Yes. No |\n| Bob | 1 |\n", "| a | b |\n|---|---|\n| Bob | 1 |\n"),
        ("4711", "Order 947112 came. The PIN is 4711.\n", "Order 947112 came.\n"),
        ("C++", "I like C. I hate C++.\n", "I like C.\n"),
        ("王芳", "我喜欢茶。昨天王芳来了。很好。\n", "我喜欢茶。很好。\n"),
        ("a.b", "Take aXb. Take a.b too.", "Take aXb."),
    ],
)
def test_what_goes_from_a_note(phrase, text, left):
    assert cut(phrase, text) == left


@pytest.mark.parametrize("text", ["", " ", "a", "-", "x" * 5000])
def test_a_text_that_names_nothing_is_refused(shared, text):
    with pytest.raises((InvalidArgument, TooLarge), match="text to erase"):
        shared.memory.forgetting.erasing(text).carry_out()


@pytest.mark.parametrize("word", ["end", "memory", "system", "2024", "tz"])
def test_words_of_the_format_are_erased_only_from_what_people_said(shared, home, word):
    put(home / "MEMORY.md", "## 2024-05-01 12:00 <!-- id=a1 tz=+00:00 -->\nOwls hunt.\n<!-- end a1 -->\n")
    shared.memory.forgetting.forget(bats := shared.memory.remember("Bats roost.").id)
    shared.memory.remember(f"The {word} is near.")
    shared.memory.forgetting.erasing(word).carry_out()
    shared.memory.forgetting.restore(bats)
    assert live(shared) == ["Owls hunt.", "Bats roost."]
    assert (home / "system" / "pad.md").exists()


def test_what_erase_cannot_reach_is_named(shared, home):
    files = {"wide.md": "Zyxdana".encode("utf-16"), "old.md": "Café.\nZyxdana.\n".encode("cp1252")}
    put_all(home, files | {"a.md": "Zyxdanaville is far.\n"})
    left = " ".join(shared.memory.forgetting.erasing("Zyxdana").carry_out().left)
    assert "wide.md" in left and "Zyxdanaville" in left and "old.md" not in left
    assert (home / "old.md").read_bytes() == "Café.\n".encode("cp1252")


def test_an_erased_entry_that_a_stale_save_brings_back_is_told_of(shared, home, tmp_path):
    shared.memory.remember("Owls hunt."), shared.memory.remember("Zyxdana likes tea.")
    read = (home / "MEMORY.md").read_bytes()
    shared.memory.forgetting.erasing("zyxdana").carry_out()
    (home / "MEMORY.md").write_bytes(read.replace(b"hunt", b"hoot").replace(b"tea", b"mate"))
    assert [problem.code for problem in shared.memory.outside.problems()] == ["entries_returned"]
    shared.memory.forgetting.erasing("zyxdana").carry_out()
    assert live(shared) == ["Owls hoot."] and not holding(tmp_path, "zyxdana")


def test_the_command_asks_and_a_second_import_brings_nothing_back(home, tmp_path):
    source = put(tmp_path / "source" / "trip.md", "We drove north. Zyxdana came along.\n")
    assert run_json("import", source, "--home", home)["imported"] == 1
    refused = run("erase", "zyxdana", "--home", home, input="n\n")
    assert refused.returncode and "Zyxdana came along" in refused.stderr and holding(home, "zyxdana")
    assert "--yes" in run("erase", "zyxdana", "--home", home).stderr
    assert "Erased 1 copy" in run("erase", "zyxdana", "--home", home, input="y\n").stdout
    put(source, source.read_text() + "It rained.\n")
    assert run_json("import", source, "--home", home)["imported"] == 1
    assert not holding(home, "zyxdana") and not holding(tmp_path / "cache", "zyxdana")


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("Ann", "ann@example.com"),
        ("Ann", "_ANN’S_"),
        ("Mary-Jane", "Mary Jane"),
        ("555-867-5309", "(555) 867 5309"),
        ("555 867 5309", "5558675309"),
    ],
)
def test_other_ways_to_write_the_words_are_found(given, written):
    assert cut(given, f"Owls hunt. Call {written} today.") == "Owls hunt."


def test_a_word_in_the_title_of_an_imported_chat_costs_none_of_its_turns(shared, home, tmp_path):
    export = put(tmp_path / "conversations.json", [chatgpt_chat("Gifts for Zyxdana", "Are pears ripe?", "In autumn.")])
    bring(home, export)
    turns = live(shared)
    shared.memory.forgetting.erasing("zyxdana").carry_out()
    bring(home, export)
    assert live(shared) == turns and len(turns) == 2
    assert holding(home, "zyxdana") == holding(tmp_path / "cache", "zyxdana") == []


def test_a_sentence_with_abbreviations_goes_whole():
    assert cut("Quill", "Owls hunt. Dr. Quill lives in St. Paul. Bats too.") == "Owls hunt. Bats too."


def test_a_long_phrase_that_nearly_matches_is_soon_given_up():
    opening = "Some Words Again " * 20
    assert not Phrase(f"{opening}here").is_in(f"{opening}elsewhere")


@pytest.mark.parametrize(
    ("given", "other"),
    [
        ("Luca", "Lucas"),
        ("Don", "Don't"),
        ("Max", "Math.max"),
        ("Max", "max_width"),
        ("Jose", "José"),
        ("राम", "रामायण"),
    ],
)
def test_a_word_that_is_only_alike_stays_and_is_named(given, other):
    assert Phrase(given).is_in(f"a {given} b") and not Phrase(given).is_in(f"a {other} b")
    assert Phrase(given).words_alike(f"a {other} b {given}") == {other}


def test_the_answer_to_an_erased_prompt_is_offered(home):
    chat = Conversation(home, "--capture")
    for prompt, answer in (("What is Marta's number?", "It is 555 0142."), ("And the time?", "It is noon.")):
        chat.prompt(prompt)
        chat.answer(answer)
    rows = run_json("erase", "Marta", "--list", "--home", home)["copies"]
    (offered,) = [row for row in rows if row["offered"]]
    assert offered["text"] == "Assistant: It is 555 0142."
    run("erase", "Marta", "--also", offered["key"], "--yes", "--home", home)
    kept = "".join(file.read_text("utf-8") for file in home.rglob("*.md"))
    assert "0142" not in kept and "Marta" not in kept and "It is noon." in kept
