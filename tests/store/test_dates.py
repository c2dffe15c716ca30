"""Dates as people type them."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store import entries, markdown
from soul_mcp.store.date_phrases import days_named, parse_ahead, parse_when
from soul_mcp.store.dates import stamp

DAYS = [
    *("2026-03-14", "2026-3-14", "2026/03/14", "2026.03.14", "2026_03_14", "20260314", "2026年3月14日"),
    *("3/14/2026", "14/03/2026", "14.03.2026", "14. 3. 2026", "14-03-2026", "03-14-2026", "3/14/26"),
    *("March 14, 2026", "Mar 14th, 2026", "mar. 14 2026", "14 March 2026", "14th of March, 2026", "14-Mar-2026"),
    *("Saturday, March 14, 2026", "Sat 14 Mar 2026", "2026 March 14", "MARCH 14 2026"),
]


def only(text):
    (entry,) = entries.parse(text.encode())
    return entry


@pytest.mark.parametrize("written", DAYS)
def test_a_day_reads_the_same_everywhere(written):
    day = date(2026, 3, 14)
    for heading in ("{} - Cache", "[{}] Cache", "**{}**: Cache", "📅 {} | Cache", "[[{}]]\nCache"):
        entry = only(f"## {heading.format(written)}\nIs warm.")
        assert (entry.when.date(), entry.text) == (day, "Cache\nIs warm.")
    assert markdown.read_note("a.md", f"---\ndate: {written}\n---\n").date.when.date() == day
    assert markdown.read_note(f"log/{written} standup.md", "").date.when.date() == day
    assert parse_when(written, "since").date() == day
    assert parse_when(written, "until", end=True).time() == time.max
    named = days_named(f"what broke on {written}?", date(2027, 1, 1), [2025, 2026])
    assert [(days.first, days.last) for days in named] == [(day, day)]


@pytest.mark.parametrize(
    ("written", "iso"),
    [
        ("2026-03-14 09:30 PM", "2026-03-14T21:30"),
        ("2026-03-14 12:05\u202fa.m.", "2026-03-14T00:05"),
        ("March 14, 2026 at 9pm", "2026-03-14T21:00"),
        ("14.03.2026, 21:30", "2026-03-14T21:30"),
        ("2026-03-14T21:30:00-08:00", "2026-03-14T21:30-08:00"),
        ("2026-03-14 21:30:00-08:00", "2026-03-14T21:30-08:00"),
        ("2026-03-14 21:30 +0530", "2026-03-14T21:30+05:30"),
        ("2026-03-14 21:30 UTC+2", "2026-03-14T21:30+02:00"),
        ("2026/03/14 9:30 pm PST", "2026-03-14T21:30-08:00"),
        ("Sat, 14 Mar 2026 21:30:00 GMT", "2026-03-14T21:30Z"),
    ],
)
def test_times_and_zones(written, iso):
    expected = datetime.fromisoformat(iso).astimezone(UTC)
    entry = only(f"## {written}\nTea")
    assert (entry.when, entry.text, parse_when(written, "when")) == (expected, "Tea", expected)


def test_a_range_of_hours_is_no_offset():
    entry = only("## 2026-03-14 10:00-11:00 Standup\nTea")
    assert (entry.when, entry.text) == (datetime(2026, 3, 14, 10).astimezone(), "11:00 Standup\nTea")


@pytest.mark.parametrize("heading", ["1.2.3", "March plans", "May 2026", "Due 2026-03-14", "2026-13-45", "10/20/30/40"])
def test_other_headings_are_text(heading):
    entry = only(f"## {heading}\nTea")
    assert (entry.when, entry.text) == (None, f"## {heading}\nTea")


@pytest.mark.parametrize(
    ("headings", "first", "in_doubt"),
    [
        (["03/04/2025", "26/04/2025"], date(2025, 4, 3), False),
        (["03.04.2025", "04.26.2025"], date(2025, 3, 4), False),
        (["03/04/2025", "11/04/2025", "02/05/2025"], date(2025, 4, 3), False),
        (["03/04/2025"], date(2025, 3, 4), True),
        (["03.04.2025"], date(2025, 4, 3), True),
        (["04/04/2025"], date(2025, 4, 4), False),
    ],
)
def test_an_ambiguous_heading_is_settled_by_the_others_or_left_in_doubt(headings, first, in_doubt):
    data = "".join(f"## {heading}\nTea\n" for heading in headings).encode()
    assert entries.parse(data)[0].when.date() == first
    assert bool(entries.day_order(data)[1]) == in_doubt


def test_options_take_months_years_phrases_and_ages():
    def days(text):
        return parse_when(text, "since").date(), parse_when(text, "until", end=True).date()

    today = date.today()
    assert days("2026-02") == days("February 2026") == (date(2026, 2, 1), date(2026, 2, 28))
    assert days("2025") == (date(2025, 1, 1), date(2025, 12, 31))
    assert days("Yesterday") == days("1d") == (today - timedelta(1),) * 2
    assert days("7d") == days("1w") == days("7 days ago") == days("a week ago") == (today - timedelta(7),) * 2
    assert days("last month")[1] == today.replace(day=1) - timedelta(1)
    assert days("monday")[0] == today - timedelta(today.weekday())
    assert today - timedelta(366) < days("March 14")[0] <= today
    assert parse_when("yesterday at 3pm", "when").hour == 15
    assert abs(datetime.now(UTC) - parse_when("2h", "since") - timedelta(hours=2)) <= timedelta(hours=1, minutes=1)


@pytest.mark.parametrize("text", ["", "soon", "14", "2026-13", "2026-02-30", "2026-03-14 25:00", "6m", "9" * 500])
def test_an_option_that_is_no_date_is_refused(text):
    with pytest.raises(InvalidArgument, match=r"since is .* not a date"):
        parse_when(text, "since")


def test_an_ambiguous_option_is_refused_with_both_readings():
    with pytest.raises(InvalidArgument, match="2025-03-04 or 2025-04-03"):
        parse_when("03/04/2025", "since")


PIECES = ["2026", "0001", "9999", "3", "00", "99", "-", "/", ".", ":", " ", "T", "Z", "+", "pm", "May", "UTC", "٣"]


@given(st.lists(st.sampled_from([*PIECES, *DAYS[:9], " 10:30", " +19:59"]), max_size=8).map("".join))
def test_any_text_is_a_date_or_is_refused(text):
    assert only(f"## {text}\nTea").text.endswith("Tea")
    try:
        assert parse_when(text, "when").utcoffset() is not None
    except InvalidArgument as error:
        assert "Write " in str(error)


def test_iso_dates_do_not_load_the_library():
    script = (
        "import sys; from soul_mcp.store import date_phrases, entries, markdown;"
        "date_phrases.parse_when('2026-03-14T09:30', 'a');"
        "entries.parse(b'## 2026-03-14 09:30 Tea\\n## 2026-03-15\\nRain');"
        "markdown.read_note('2026-03-14.md', 'Tea'); assert 'dateutil' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *(("friday", "2026-03-13"), ("by Fri", "2026-03-13"), ("wednesday", "2026-03-11"), ("next wed", "2026-03-18")),
        *(("tomorrow 9am", "2026-03-12T09:00"), ("9:30 pm on Monday", "2026-03-16T21:30"), ("9am", "2026-03-12T09:00")),
        *(("wednesday at 9am", "2026-03-18T09:00"), ("today at noon", "2026-03-11T12:00"), ("tonight", "2026-03-11")),
        *(("in 2 weeks", "2026-03-25"), ("in a month", "2026-04-11"), ("3d", "2026-03-14")),
        *(("in an hour", "2026-03-11T15:00"), ("next week", "2026-03-22"), ("end of the month", "2026-03-31")),
        *(("March 1", "2027-03-01"), ("14 March at 3pm", "2026-03-14T15:00"), ("June", "2026-06-30")),
        *(("2026-04", "2026-04-30"), ("29 Feb", "2028-02-29"), ("April 2, 2026 9:30", "2026-04-02T09:30")),
        *(("2026-04-02 3pm", "2026-04-02T15:00"), ("Friday, March 13", "2026-03-13"), ("next March", "2027-03-31")),
    ],
)
def test_a_date_that_lies_ahead(text, meant):
    now = datetime(2026, 3, 11, 14, 0)
    assert stamp(parse_ahead(text, "due", now))[:16] == meant


def test_last_march_never_lies_ahead():
    assert parse_ahead("last march", "due").replace(day=1) <= date.today()


@pytest.mark.parametrize("text", ["soon", "", "31 Feb", "friday 25:61", "03/04/2026", "in 99999 years", "x" * 999])
def test_a_date_ahead_that_cannot_be_read(text):
    with pytest.raises(InvalidArgument, match="due is"):
        parse_ahead(text, "due")
