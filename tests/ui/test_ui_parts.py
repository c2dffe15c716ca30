"""The page's marks, chart and diffs, without a server."""

from datetime import date, timedelta

import pytest

from soul_mcp.ui import marks
from soul_mcp.ui.chart import BARS, chart
from soul_mcp.ui.diffs import difference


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
    assert marks.marked(text, marks.terms_of(query)) == wanted


@pytest.mark.parametrize(("age", "unit"), [(0, "day"), (59, "day"), (60, "week"), (3000, "quarter")])
def test_the_chart_reaches_the_oldest_memory(age, unit):
    today = date(2026, 3, 1)
    drawn = chart({today - timedelta(age): 3}, today)
    assert (drawn.unit, len(drawn.bars), sum(count for _, count in drawn.bars)) == (unit, BARS, 3)


def test_a_long_difference_is_counted_whole_and_shown_in_part():
    lines = [f"line {n}" for n in range(50_000)]
    one = difference("\n".join(lines), "\n".join([*lines[:7], "new", *lines[8:]]))
    assert [kind for kind, _ in one.lines] == ["same", "same", "del", "ins", "same", "same"]
    every = difference("\n".join(lines), "\n".join(f"{line}!" for line in lines))
    assert (every.added, every.removed, len(every.lines) + every.more) == (50_000, 50_000, 100_000)
    assert len(every.lines) <= 200
