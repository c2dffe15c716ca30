"""The entry format, and taking one entry out of a file and putting it back."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from soul_mcp.exceptions import NotText
from soul_mcp.store import blocks, entries
from soul_mcp.store.entries import BOM, Entry

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
AWKWARD = [
    *("\n", "\n\n\n", "\r", "\r\n", " ", "\t", "\0", "\ufeff", "\x85", "\x1c", "\u2028", "\u3000", "&#10;", "&#", "&"),
    *(
        "## 2020-01-01 10:00",
        "##\t2020-1-1",
        "## Title",
        "# Title",
        "## 3/4/25",
        "A: ",
        "```",
        "---",
        "<!-- end a -->",
        "<!-- id=a ",
    ),
    *("-->", "--", " escaped", "%2C", ",", "=", "word"),
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=8).map("".join).filter(str.strip)
ZONES = st.integers(-14 * 4, 14 * 4).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
IDS = st.binary(min_size=6, max_size=6).map(bytes.hex)
ENTRIES = st.builds(
    Entry,
    id=IDS,
    text=TEXTS,
    when=st.datetimes(timezones=ZONES).map(lambda when: when.replace(second=0, microsecond=0)),
    tags=st.lists(TEXTS, max_size=2).map(tuple),
    replaces=st.lists(IDS, max_size=2).map(tuple),
    origin=st.sampled_from(["", "ask", "capture"]),
)
SAVES = {
    "as written": lambda data: data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: BOM + data,
    "no last line end": lambda data: data.rstrip(b"\n"),
    "trimmed lines": lambda data: data.replace(b"-->\n\n", b"-->\n"),
}


@given(st.lists(ENTRIES, min_size=1, max_size=3), st.sampled_from(list(SAVES)))
@settings(max_examples=200)
def test_any_entries_round_trip_however_the_file_is_saved(written, save):
    data = b"\n".join(entries.render(entry) for entry in written)
    if save == "trimmed lines" and any("-->\n\n" in entry.text for entry in written):
        save = "as written"
    read = entries.parse(SAVES[save](data))
    assert read == written
    assert blocks.written_ids(SAVES[save](data)) == {entry.id for entry in written}
    assert [entry.when.utcoffset() for entry in read] == [entry.when.utcoffset() for entry in written]


def test_ordinary_text_is_stored_as_it_is():
    entry = Entry("0123456789ab", "Tea & <b>cake</b>\n\n## Recipe\n```", NOON, ("food", "a b"), ("ba9876543210",))
    assert entries.render(entry).decode() == (
        "## 2024-05-01 12:00 <!-- id=0123456789ab tz=+00:00 tags=food,a%20b replaces=ba9876543210 -->\n"
        "Tea & <b>cake</b>\n\n## Recipe\n```\n"
        "<!-- end 0123456789ab -->\n"
    )


def test_a_field_of_a_later_version_is_passed_over():
    (entry,) = entries.parse(b"## 2024-05-01 12:00 <!-- id=a1 tz=+00:00 mood=calm pinned -->\nTea\n<!-- end a1 -->")
    assert entry == Entry("a1", "Tea", NOON)


def test_what_is_written_by_hand_has_ids_that_last():
    data = b"# Memory\n\nLoose words.\n\n## People\nAna\n\n## 2024-05-01 - Tea\nGreen\n\n## 2024-05-02 9:05\nRain\n"
    read = entries.parse(data)
    assert [entry.text for entry in read] == ["# Memory\n\nLoose words.", "## People\nAna", "Tea\nGreen", "Rain"]
    assert [entry.when and entry.when.day for entry in read] == [None, None, 1, 2]
    for save in SAVES.values():
        assert entries.parse(save(data + b"\n" + entries.render(Entry("a", "More", NOON))))[:4] == read


def test_a_days_section_ends_at_the_next_heading_and_a_logged_answer_does_not():
    read = entries.parse(b"## 2024-05-01\nTea\n## Lessons\nRest\n## 2024-05-02 09:00\nA: Yes\n## Why\nIt is.")
    assert [entry.text for entry in read] == ["Tea", "## Lessons\nRest", "A: Yes\n## Why\nIt is."]
    assert read[1].when is None


@pytest.mark.parametrize("heading", ["## Preferences", "# Preferences", "## March 14, 2026"])
def test_a_hand_written_entry_ends_at_the_next_heading_and_a_closed_one_does_not(heading):
    text = f"Tea\n```\n# a comment\n```\n{heading}\nQuiet"
    first, second = entries.parse(f"## 2026-01-05 10:00\n{text}".encode())
    assert first.text == "Tea\n```\n# a comment\n```" and second.text.endswith("Quiet")
    closed = f"## 2024-05-01 12:00 <!-- id=a tz=+00:00 -->\n{text}\n<!-- end a -->\n"
    assert entries.parse(closed.encode()) == [Entry("a", text, NOON)]


def test_a_section_keeps_its_id_when_its_heading_is_read_as_a_date():
    text = "## March 14, 2026\nTea"
    assert entries.parse(text.encode())[0].id == entries.stable_id(*text.split())


@pytest.mark.parametrize("time", [" 12:00 UTC", "T12:00:00Z"])
def test_a_heading_may_say_that_it_is_in_utc(time):
    (entry,) = entries.parse(f"## 2024-05-01{time}\nTea".encode())
    assert (entry.text, entry.when) == ("Tea", NOON)


def test_files_with_byte_order_marks_can_be_joined():
    written = [Entry(name, "Tea", NOON) for name in "ab"]
    data = b"".join(BOM + entries.render(entry) for entry in written)
    assert entries.parse(data) == written and blocks.written_ids(data) == {"a", "b"}


def test_a_torn_tail_swallows_no_later_entry():
    torn, later = entries.render(Entry("a", "Crème\nbrûlée", NOON)), Entry("b", "Whole", NOON)
    for length in range(len(torn)):
        assert blocks.holding(torn[:length] + b"\n\n" + entries.render(later), b"Whole") == [later]


@given(st.lists(st.sampled_from(AWKWARD).map(str.encode) | st.binary(max_size=3), max_size=20).map(b"".join))
@example(b"## 0000-00-00 99:99 <!-- id=a tz=+99:99 tags=%ff escaped -->\n&#9999;&#0;")
def test_any_bytes_parse_or_are_called_not_text(data):
    try:
        read = entries.parse(data)
    except NotText:
        assert b"\0" in data or data.decode(errors="replace").encode() != data
    else:
        assert {entry.id for entry in read} <= {block.id for block in blocks.listing(data)}


PARTS = st.sampled_from(
    [
        "## 2024-05-01 12:00 <!-- id=e{0} tz=+00:00 -->\nours {0}\n<!-- end e{0} -->",
        "## 2024-05-01 12:00\nby hand {0}",
        "## 2024-05-01\nquoting <!-- id=x --> {0}  ",
        "## Section {0}\nfree {0}",
        "## Empty {0}",
        "loose {0}",
        "# Part {0}\nfree {0}",
        "## May 1, 2024 9:00\nA: logged {0}",
    ]
)


@st.composite
def files(draw):
    parts = draw(st.lists(st.tuples(PARTS, st.sampled_from(["\n", "\n\n", "\n\n\n", "\n \n"])), min_size=1, max_size=5))
    data = "".join(part.format(number) + gap for number, (part, gap) in enumerate(parts)).encode()
    return SAVES[draw(st.sampled_from(list(SAVES)))](data)


@given(files(), st.booleans())
@example(b"## 2024-05-01 12:00\r\nTea\r\n\r\n## 2024-05-02\r\nRain\r\n\r\n## People\r\nAna\r\n", False)
@settings(max_examples=300)
def test_taking_an_entry_changes_no_other_and_putting_it_back_restores_every_byte(data, mark):
    read = entries.parse(data)
    for entry in read:
        rest, lines, after = blocks.take(data, entry.id, mark)
        assert entries.parse(rest) == [other for other in read if other != entry]
        assert entries.parse(lines) == [entry]
        assert blocks.put(rest, entry.id, lines, [after]) == data
        elsewhere = b"## 2020-01-01\nOther words"
        assert entries.parse(blocks.put(elsewhere, entry.id, lines, [after])) in (
            [*entries.parse(elsewhere), entry],
            [entry, *entries.parse(elsewhere)],
        )


def test_two_entries_that_share_an_id_are_both_kept_for_restoring():
    data = b"\n".join(entries.render(Entry("a", text, NOON)) for text in ("First", "A copy, then edited"))
    rest, lines, after = blocks.take(data, "a")
    assert (rest, blocks.put(rest, "a", lines, [after])) == (b"", data)


ODD_INPUTS = r"""
from datetime import datetime
from soul_mcp.store import blocks, entries, secrets, text
for unit in ["#", "## ", "# a\n", " ", "\n", "-", "\r", "<!-- id=", "<!-- end a", "<!-- end a --> ", "&#", "&#1",
             "a:\n ", "## 2020-01-01", "-----BEGIN PRIVATE KEY-----", "\\n", "eyJ", "eyJaaaaaaaaaa.", "://a:",
             "Bearer ", "sk-", "sk-ant-", "AKIA", "SG.", "secret_access_key", "[",
             "password=", "token=\"", "curl ", "a@", "M.", "1/", "# a\n```\n", "a: [\n"]:
    for opening in ("", "## 2020-01-01 ", "##", "---\n", "<!-- end a -->", "-----BEGIN PRIVATE KEY-----"):
        odd = opening + unit * (100_000 // len(unit)) + "!"
        secrets.mask(odd), text.front_matter(odd), blocks.take(odd.encode(), "a"), blocks.written_ids(odd.encode())
        entries.render(entries.Entry("a", odd, datetime.now()))
"""


@pytest.mark.skipif(os.name == "nt", reason="needs resource limits")
def test_large_odd_text_is_handled_within_a_cap_on_work():
    cap = "import resource; resource.setrlimit(resource.RLIMIT_CPU, (30, 30))"
    subprocess.run([sys.executable, "-c", cap + ODD_INPUTS], check=True)


@pytest.mark.parametrize("due", [date(2024, 5, 3), NOON])
def test_dates_and_marks_are_read_back_as_they_were_written(due):
    marks = {"open": True, "finding": True, "pasted": True, "unattended": True}
    entry = Entry("a", "Pay.", NOON, due=due, until=date(2024, 6, 1), done=NOON, done_note="by card --> 5%", **marks)
    assert entries.parse(entries.render(entry)) == [entry]


def test_a_date_field_that_cannot_be_read_costs_only_that_field():
    (entry,) = entries.parse(b"## 2024-05-01 12:00 <!-- id=a due=soon until=2024-06-01 -->\nPay.\n")
    assert (entry.text, entry.is_open, entry.due, entry.until) == ("Pay.", True, None, date(2024, 6, 1))
