"""Notes, diaries and front matter as people write them, seen through the tools."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soul_mcp.store import layout

from support.harness import embed, put, put_all, texts


def hits(soul, query, **fields):
    return soul.ok("memory", "recall", query=query, **fields)["hits"]


def test_front_matter_is_searched_and_shown(home):
    notes = {
        "a.md": "---\nauthor: Le Guin\ndate read: 2020\n---\n",
        "b.md": "---\ncontact:\n  birthday: 4 May\ntags:\n  - project/active\n---\nA friend.",
        "c.md": "---\n\nHerons nest here, and so do I.\n\n---\n\nMore.",
        "d.md": '---\ntitle: "\\ud83d\\ude80 Launch"\n---\nSoon.',
        "e.md": "---\ntags: [garden]\nplace: Allotment\n---\n## 14 March 2025\nSowed beans.\n## 15 March 2025\nRested.",
    }
    put_all(home, notes)
    with embed(home) as soul:
        assert texts(soul, "author Guin") == ["author: Le Guin\ndate read: 2020"]
        assert "birthday: 4 May" in texts(soul, "birthday", tags=["project"])[0]
        assert texts(soul, "herons") == ["Herons nest here, and so do I.\n\nMore."]
        assert texts(soul, "launch") == ["title: 🚀 Launch\n\nSoon."]
        assert texts(soul, "allotment") == ["place: Allotment"]
        assert [hit["when"][:10] for hit in hits(soul, "beans", tags=["garden"])] == ["2025-03-14"]


@pytest.mark.parametrize("level", ["#", "##", "###"])
def test_a_notes_dated_headings_of_any_level_are_its_days(home, level):
    put(home / "log.md", f"{level} 2/26/2025\nSowed beans.\n{level} 3/1/2025\nPicked kale.\n#{level} Also\nLeeks.")
    with embed(home) as soul:
        assert [hit["when"][:10] for hit in hits(soul, "leeks")] == ["2025-03-01"]
        assert texts(soul, "beans") == ["Sowed beans."]


def test_an_ambiguous_name_is_settled_by_its_neighbours_or_is_a_problem(home):
    put_all(home, {"a/03.04.2025.md": "Owls", "a/04.26.2025.md": "Kale", "b/03.04.2025.md": "Leeks"})
    with embed(home) as soul:
        assert [hits(soul, word)[0]["when"][:10] for word in ("owls", "leeks")] == ["2025-03-04", "2025-04-03"]
        problems = soul.ok("memory", "stats")["problems"]
    assert [(problem["code"], problem["path"]) for problem in problems] == [("ambiguous_date", "b/03.04.2025.md")]


def test_a_diary_is_no_molt(home):
    put(home / "journal" / "2099-12-31.md", "Dear diary, owls.")
    with embed(home) as soul:
        assert "diary" not in json.dumps(soul.ok("context", "wake"))
        soul.ok("context", "molt", summary="Fixed the cache.")
        assert "Fixed the cache." in json.dumps(soul.ok("context", "wake")["last_molt"])
        assert texts(soul, "owls") == ["Dear diary, owls."]


def test_the_shared_pins_load_in_a_project_too(home, tmp_path):
    app = put(tmp_path / "app" / "style.md", "The checkout's style.").parent
    put_all(home, {layout.PINS: '["style.md",] // mine', "style.md": "The home's style."})
    with embed(home, project=str(app)) as soul:
        pins = soul.ok("context", "wake")["pad_path"].replace(layout.PAD, layout.PINS)
        put(home / pins, ["style.md", str(home / "style.md")])
        context = soul.ok("context", "wake")["context"]
        assert context.count("The home's style.") == context.count("The checkout's style.") == 1
        os.remove(home / pins)
        assert "The home's style." in soul.ok("context", "wake")["context"]


PIECES = [
    *(
        "---\n",
        "\n",
        "\r",
        " ",
        "title: ",
        "tags: ",
        "date: ",
        "description: ",
        "private: ",
        "a: ",
        "- ",
        "  ",
        "|",
        ">",
    ),
    *(
        '"',
        "'",
        "[",
        "]",
        "{",
        "}",
        "&a ",
        "*a ",
        "!!python/object ",
        "? ",
        "%",
        "#",
        "## ",
        "<!-- id=a ",
        "-->",
        "\ufeff",
    ),
    *('"\\ud83d"', '"\\ude80\\ud83d"', '"\\0"', '"\\U99999999"', "0001-01-01", "9999-12-31 23:59 -23:59", "03/04/2025"),
    *("0001-01-01T00:00+14:00", "tz=+23:59 ", "tags=%ED%A0%BD ", "replaces=a ", "escaped ", "&#0;", "word"),
]
ODD_NOTES = st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=3), max_size=14).map(b"".join)


def test_whatever_one_note_holds_the_rest_of_the_home_works(home):
    put(home / "MEMORY.md", "## 2024-05-01\nThe heron nests by the old mill.")
    kept = []
    with embed(home) as soul:

        @settings(max_examples=150)
        @given(ODD_NOTES, ODD_NOTES, st.sampled_from([b"", b"---\n", b"---\ntitle: ", b"---\ndate: ", b"## "]))
        def check(front, body, opening):
            kept.append(opening + front + b"\n---\nA heron.\n" + body)
            put(home / "knowledge" / "odd.md", kept[-1])
            assert "odd.md" in json.dumps(soul.ok("context", "wake")) or b"private" in kept[-1]
            assert "The heron nests by the old mill." in texts(soul, "heron mill")

        check()
    put_all(home, {f"knowledge/{number}.md": note for number, note in enumerate(kept)})

    def run(*arguments, **options):
        line = [sys.executable, "-m", "soul_mcp", *arguments, "--home", home]
        done = subprocess.run(line, capture_output=True, **options)
        assert b"Traceback" not in done.stderr
        return done.stdout

    event = {"hook_event_name": "UserPromptSubmit", "prompt": "Where does the heron nest by the old mill?"}
    assert b"old mill" in run("hook", input=json.dumps(event).encode())
    assert b"not UTF-8" in run("doctor")
    with embed(home) as soul:
        assert {problem["code"] for problem in soul.ok("memory", "stats")["problems"]} <= {"not_text", "ambiguous_date"}
