"""The page's marks, chart and differences, without a server."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soul_mcp.ui.chart import BARS, chart
from soul_mcp.ui.diffs import COMPARED_CHARS, difference
from soul_mcp.ui.rendering import environment


def shown(found, kind):
    return ["".join(piece.text for piece in line.pieces) for line in found.lines if line.kind == kind]


def marked(found):
    return [piece.text for line in found.lines for piece in line.pieces if piece.marked]


@pytest.mark.parametrize(
    ("query", "text", "wanted"),
    [
        ("the runs", "The tests ran.", "The tests <mark>ran</mark>."),
        ("cafe", "a Cafe\u0301, a café", "a <mark>Cafe\u0301</mark>, a <mark>café</mark>"),
        ("user", "call getUserName()", "call <mark>getUserName</mark>()"),
        ("東京", "明日は東京へ行く", "明日は<mark>東京</mark>へ行く"),
        ("lt amp", "<b> & lt", "&lt;b&gt; &amp; <mark>lt</mark>"),
    ],
)
def test_marks_follow_the_terms_of_search(query, text, wanted):
    assert environment().filters["marked"](text, query) == wanted


@pytest.mark.parametrize(("age", "unit"), [(0, "day"), (59, "day"), (60, "week"), (3000, "quarter")])
def test_the_chart_reaches_the_oldest_memory(age, unit):
    today = date(2026, 3, 1)
    drawn = chart({today - timedelta(age): 3}, today)
    assert (drawn.unit, len(drawn.bars), sum(bar.count for bar in drawn.bars)) == (unit, BARS, 3)


@pytest.mark.parametrize("line", ["line {}", "the same line"])
def test_changes_far_apart_are_only_those_changes(line):
    old = [line.format(n) for n in range(451)]
    new = ["first change", *old[1:439], "second change", *old[440:]]
    found = difference("\n".join(old), "\n".join(new))
    assert (found.added, found.removed, shown(found, "added")) == (2, 2, ["first change", "second change"])


def test_a_long_difference_is_counted_whole_and_shows_both_sides():
    lines = [f"line {n}" for n in range(50_000)]
    one = difference("\n".join(lines), "\n".join([*lines[:7], "new", *lines[8:]]))
    assert [line.kind for line in one.lines] == ["same", "same", "removed", "added", "same", "same"]
    every = difference("\n".join(lines), "\n".join(f"{line}!" for line in lines))
    assert (every.added, every.removed) == (50_000, 50_000)
    assert shown(every, "added")[0] == "line 0!" and len(every.lines) <= 200
    assert difference("x" * (COMPARED_CHARS + 1), "") is None


def test_a_change_at_the_end_of_a_long_line_is_seen():
    start = "word " * 5_000
    found = difference(f"{start}old ending", f"{start}new ending")
    assert marked(found) == ["old", "new"] and len(shown(found, "added")[0]) < 2_000


LINES = st.lists(st.sampled_from(["a", "b", "a b", "c d", ""]), max_size=12)


@given(LINES, LINES)
def test_a_difference_accounts_for_every_line(old, new):
    found = difference(*("".join(f"{line}\n" for line in lines) for lines in (old, new)))
    assert sorted(old + shown(found, "added")) == sorted(new + shown(found, "removed"))
    assert bool(found.lines) == (old != new)
