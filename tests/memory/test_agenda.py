"""To-dos, coming events, facts that expire, and the earlier versions of a fact."""

import json
from datetime import date, datetime, time, timedelta, timezone

import pytest

from soul_mcp import SoulAgent

from support.harness import embed, put
from support.hooks import Conversation
from support.keeping import contents, edit, opened, run, run_json


def day(ahead):
    return str(date.today() + timedelta(ahead))


@pytest.fixture
def soul(home):
    with embed(home) as client:
        yield client


def store(soul, text, **fields):
    return soul.ok("memory", "remember", text=text, **fields)["id"]


def agenda(soul, **fields):
    return [row["text"] for row in soul.ok("context", "wake", **fields).get("agenda", [])]


def hit(soul, query, **fields):
    return soul.ok("memory", "recall", query=query, **fields)["hits"][0]


def test_wake_gives_what_is_overdue_and_the_next_seven_days(soul):
    store(soul, "Renew the passport.", due=day(8))
    store(soul, "Fix the gate.", open=True)
    store(soul, "Send the invoice.", due=day(7))
    store(soul, "Dentist.", when=f"{day(1)}T09:30")
    store(soul, "Return the ladder.", due=day(-400))
    store(soul, "Call Ana.", due="today")
    assert soul.ok("memory", "remember", text="A wedding.", when="in 30 days")["when"].startswith(day(30))
    store(soul, "It rained.", when=day(0)), store(soul, "I must call Bo.")
    wake = soul.ok("context", "wake")
    assert [(row["text"], row.get("overdue", False), row["day"]) for row in wake["agenda"]] == [
        ("Return the ladder.", True, "400 days ago"),
        ("Call Ana.", False, "today"),
        ("Dentist.", False, "tomorrow"),
        ("Send the invoice.", False, f"{date.today():%A}"),
    ]
    assert wake["more_open"] == 2 and wake["agenda"][2]["when"].startswith(f"{day(1)}T09:30")
    assert json.dumps(wake).count("Call Ana.") == 1
    listed = soul.ok("memory", "list", open=True)
    assert [row["text"].split()[0] for row in listed["entries"]] == ["Return", "Call", "Send", "Renew", "Fix"]
    assert len(soul.ok("memory", "list", open=False)["entries"]) == 2


def test_an_event_stays_for_all_of_its_day(soul, home):
    store(soul, "Dentist.", when=day(1)), store(soul, "Haircut.", when=day(2))
    edit(home / "MEMORY.md", f"## {day(1)}", f"## {day(0)}"), edit(home / "MEMORY.md", f"## {day(2)}", f"## {day(-1)}")
    assert [(row["text"], row["when"]) for row in soul.ok("context", "wake")["agenda"]] == [("Dentist.", day(0))]


def test_an_event_that_is_moved_counts_once(soul):
    first = store(soul, "Dentist on the second day.", when=day(2))
    store(soul, "Dentist on the fifth day.", when=day(5), replaces=first)
    assert agenda(soul) == ["Dentist on the fifth day."]
    (found,) = soul.ok("memory", "recall", query="dentist")["hits"]
    assert found["was"][0]["text"] == "Dentist on the second day."


def test_no_overdue_item_gives_way_to_a_long_pad(soul, home):
    put(home / "system" / "pad.md", "A long plan. " * 5000)
    with opened(home) as services:
        ids = {services.memory.remember(f"Task {n}. " * 40, due=date(2020, 1, 1)).id for n in range(80)}
    wake = soul.ok("context", "wake")
    assert {row["id"] for row in wake["agenda"]} == ids and "truncated" not in wake
    told = Conversation(home).start()
    assert all(key in told for key in ids) and "more open" not in told and "Cut to fit. context" not in told


@pytest.mark.parametrize(("count", "profile_facts"), [(150, 0), (220, 60), (1000, 0)])
def test_many_overdue_items_are_shortened_before_any_is_counted(soul, home, count, profile_facts):
    put(home / "SOUL.md", "I am Wren. " * 3000), put(home / "system" / "pad.md", "A long plan. " * 5000)
    tasks = [(f"due={day(-n - 1)}", f"Write to supplier {n} about the invoice.") for n in range(count)]
    facts = [("always=yes", f"I am allergic to the herb number {n}, even in traces.") for n in range(profile_facts)]
    written = [*tasks, *facts, (f"due={day(0)}", "Call Ana.")]
    lines = (f"## 2024-05-01 10:00 <!-- id={n:012x} {field} -->\n{text}\n" for n, (field, text) in enumerate(written))
    put(home / "MEMORY.md", "\n".join(lines))
    wake, told = soul.ok("context", "wake"), Conversation(home).start()
    rows = [row for row in wake["agenda"] if row.get("overdue")]
    assert len(rows) >= min(count, 280) and len(rows) + wake.get("more_overdue", 0) == count
    assert rows[-1]["text"].startswith("Write to supplier 0 ") and wake["agenda"][-1]["day"] == "today"
    assert "truncated" not in wake and "I am Wren." in wake["context"] and len(wake["profile"]) >= profile_facts / 2
    shown = told.count('"Write to supplier')
    assert shown >= (75 if profile_facts else 150) and (shown == count or f"{count - shown} of them overdue" in told)
    assert "Call Ana." in told and "I am Wren." in told and "Cut to fit. context" not in told


def test_a_done_entry_keeps_its_text_and_can_be_opened_again(soul):
    ids = [store(soul, "Send the invoice.", due=day(-1)), store(soul, "Fix the gate.", open=True)]
    assert hit(soul, "invoice").items() >= {"due": day(-1), "open": True}.items()
    assert len(soul.ok("memory", "done", id=ids, note="By post --> password=hunter2hunter2")["entries"]) == 2
    found = hit(soul, "invoice")
    assert (found["id"], found["text"], found["done"][:10]) == (ids[0], "Send the invoice.", day(0))
    assert "open" not in found and found["note"].startswith("By post") and "hunter2" not in found["note"]
    assert not {"agenda", "more_open"} & soul.ok("context", "wake").keys()
    assert all("done" in row for row in soul.ok("context", "wake")["recent"])
    soul.ok("memory", "done", id=ids, reopen=True)
    assert agenda(soul) == ["Send the invoice."] and soul.ok("memory", "list", open=True)["total"] == 2


def test_bad_input_stores_and_changes_nothing(soul, home):
    gate = store(soul, "Fix the gate.", open=True)
    before = contents(home)
    for field, value in (("due", "soonish"), ("until", "2026-02-30"), ("due", "03/04/2030"), ("due", ""), ("due", 5)):
        result = soul.call("memory", "remember", text="Pay.", **{field: value})
        assert result["error_code"] == "INVALID_ARGUMENT" and field in result["message"]
    assert soul.call("memory", "remember", text="Pay.", due="friday", open=False)["error_code"] == "INVALID_ARGUMENT"
    assert soul.call("memory", "done", id=[gate, "nothing"])["error_code"] == "NOT_FOUND"
    assert contents(home) == before


def test_a_repeat_dates_the_entry_and_another_date_is_another_task(soul):
    rent = store(soul, "Pay the rent.")
    assert store(soul, "Pay the rent.", due=day(1)) == rent != store(soul, "Pay the rent.", due=day(3))
    soul.ok("memory", "done", id=rent)
    assert store(soul, "Pay the rent.", due=day(1)) != rent and len(agenda(soul)) == 2


def test_a_to_do_keeps_its_state_through_replace_move_forget_restore_and_erase(soul, home):
    with opened(home, "garden") as garden:
        first = garden.memory.remember("Order seeds.", due=date.today()).id
    reply = soul.ok("memory", "remember", text="Order seeds from Ana.", replaces=first)
    assert (reply["due"], reply["open"]) == (day(0), True)
    moved = store(soul, "Order seeds from Ana.", replaces=reply["id"], due=day(2))
    assert soul.ok("memory", "done", id=first, note="Ten packets")["id"] == moved
    last = store(soul, "Order bean seeds from Ana.", replaces=moved)
    store(soul, "Zyxdana has a ladder.")
    with opened(home) as shared:
        shared.memory.forgetting.move(last, "")
        shared.memory.forgetting.forget(last), shared.memory.forgetting.restore(last)
        shared.memory.forgetting.erasing("zyxdana").carry_out()
    assert hit(soul, "seeds").items() >= {"id": last, "due": day(2), "note": "Ten packets"}.items() and not agenda(soul)
    assert (
        not {"due", "done"} & soul.ok("memory", "remember", text="Ana sells seeds.", replaces=last, open=False).keys()
    )


def test_dates_reach_the_person_in_any_project(home):
    with opened(home, "garden") as garden, opened(home, "kitchen") as kitchen:
        garden.memory.remember("Order seeds.", due=date.today()), garden.memory.remember("Weed.", open=True)
        kitchen.memory.remember("Descale.", open=True)
        here = kitchen.context.wake().agenda
        assert [item.hit.text for item in here.items] == ["Order seeds."] and here.more_open == 1
    with embed(home) as soul:
        wake = soul.ok("context", "wake")
    assert wake["agenda"][0]["project"].startswith("garden-") and wake["more_open"] == 2


def test_a_time_is_shown_in_the_persons_zone(soul):
    due = datetime.combine(date.today() + timedelta(2), time(23, 30)).astimezone()
    store(soul, "Call Kiribati.", due=due.astimezone(timezone(timedelta(hours=14))).isoformat())
    assert soul.ok("context", "wake")["agenda"][0]["due"] == due.isoformat(timespec="minutes")


def test_dates_at_the_ends_of_the_calendar_do_not_break_a_wake(soul):
    store(soul, "First.", due="0001-01-01T00:00+14:00"), store(soul, "Last.", due="9999-12-31T23:59-12:00")
    store(soul, "Far.", when="9999-12-31T23:59-12:00")
    assert agenda(soul) == ["First."]


def test_a_conversation_that_runs_into_an_items_day_is_told_once(soul, home):
    store(soul, "Send the invoice.", due=day(1)), store(soul, "Return the ladder.", due=day(-1))
    talk = Conversation(home)
    assert "invoice" in talk.start() and not talk.prompt("Rename the helper function.")
    edit(home / "MEMORY.md", f"due={day(1)}", f"due={day(0)}")
    told = talk.prompt("Now run the linter.")
    assert "due today" in told and "invoice" in told and "ladder" not in told
    assert not talk.prompt("And then format the file.")


def test_an_expired_entry_is_found_only_when_asked_for(soul, home):
    text = "I am staying at the Hotel Miramar in Rome."
    stay = store(soul, text, until="today", always=True)
    assert "Miramar" in json.dumps(soul.ok("context", "wake")["profile"]) and "expired" not in hit(soul, "hotel")
    edit(home / "MEMORY.md", f"until={day(0)}", f"until={day(-1)}")
    assert "Miramar" not in json.dumps(soul.ok("context", "wake", topic=text))
    assert not soul.ok("memory", "list", always=True)["entries"]
    assert not Conversation(home).prompt("Which hotel am I staying at in Rome?")
    assert hit(soul, "hotel").items() >= {"until": day(-1), "expired": True}.items()
    assert "until" not in soul.ok("memory", "remember", text="I am home again.", replaces=stay)


def test_a_hit_has_its_three_latest_versions_and_no_corrected_one(soul, home):
    last = None
    for month, dose in ((1, 5), (2, 10), (3, 51), (3, 15), (4, 20), (5, 52), (5, 25)):
        last = store(soul, f"The dose is {dose} mg.", when=f"2024-0{month}-01", replaces=last)
    assert [(row["text"], row["when"][:7]) for row in hit(soul, "dose")["was"]] == [
        ("The dose is 20 mg.", "2024-04"),
        ("The dose is 15 mg.", "2024-03"),
        ("The dose is 10 mg.", "2024-02"),
    ]
    assert "20 mg" not in json.dumps(soul.ok("context", "wake", topic="dose")) + Conversation(home).prompt("My dose?")
    replaced = soul.ok("memory", "list", since="2024-04-01", until="2024-05-31")["replaced"]
    assert replaced["count"] == 2 and [row["text"][12:14] for row in replaced["entries"]] == ["52", "20"]


def test_a_query_that_fits_only_an_earlier_version_finds_its_successor(soul):
    old = store(soul, "The queue is RabbitMQ, which drops messages under load.", when="2024-01-01")
    new = store(soul, "Jobs go through NATS.", replaces=old)
    assert hit(soul, "why did we leave rabbitmq")["id"] == new


def test_a_change_within_the_minute_is_no_correction(soul):
    store(soul, "The queue is NATS.", replaces=store(soul, "The queue is RabbitMQ."))
    assert [row["text"] for row in hit(soul, "queue")["was"]] == ["The queue is RabbitMQ."]


def test_the_page_can_change_a_date_in_place(shared, home):
    put(home / "MEMORY.md", "## 2024-05-01\r\nFix the gate.\r\n")
    agenda, (gate,) = shared.memory.agenda, shared.memory.recent(1)
    assert agenda.set_due(gate.id, date.today()).id == gate.id == agenda.coming().items[0].hit.id
    assert agenda.set_due(gate.id, None).is_open and not agenda.coming().items
    assert agenda.set_until(gate.id, date(2024, 6, 1)).is_expired and not agenda.coming().others


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        *((f"due={due}", {"due": "2030-03-14", "open": True}) for due in ("2030-3-14", "14.03.2030", '"2030-03-14"')),
        ("Due=March 14, 2030 tags=x", {"due": "2030-03-14", "open": True}),
        *((due, {"open": True}) for due in ("due=03/04/2030", "due=soon", "open", "open=True", "open done=no")),
        *((f"open=yes {done}", {"done": "2024-05-01"}) for done in ("done", "done=yes", "done=x")),
        ("open=yes done_note=late done=2.6.2024", {"done": "2024-05-01"}),
        ("open=yes done_note=late done=14/6/2024", {"done": "2024-06-14"}),
        ("until=31.12.2024", {"until": "2024-12-31", "expired": True}),
        ("open=false", {}),
    ],
)
def test_fields_as_people_type_them(soul, home, typed, read):
    put(home / "MEMORY.md", f"## 2024-05-01 10:00 <!-- id=gate {typed} -->\nFix the gate.\n")
    (row,) = soul.ok("memory", "list")["entries"]
    shown = {name: row[name] for name in ("due", "open", "done", "until", "expired") if name in row}
    assert {name: value is True or value[:10] for name, value in shown.items()} == read
    soul.ok("memory", "done", id="gate", reopen=True)
    assert soul.ok("memory", "list", open=True)["total"] == ("expired" not in read)


def test_the_command_line(home):
    gate = run("remember", "Fix the gate.", "--open", "--home", home).stdout.strip()
    run("remember", "Pay.", "--due", "yesterday", "--until", "in 2 weeks", "--home", home)
    shown = run("agenda", "--home", home).stdout
    assert shown.index("Overdue") < shown.index("Pay.") < shown.index("No date") < shown.index(gate)
    assert "Fix the gate." in run("done", gate, "--note", "New hinge", "--home", home).stdout
    assert [row["until"] for row in run_json("list", "--open", "--home", home)["entries"]] == [day(14)]
    assert "New hinge" in run("recall", "gate", "--home", home).stdout
    assert run("remember", "Pay.", "--due", "soonish", "--home", home).returncode == 2


def test_a_python_program(tmp_path):
    with SoulAgent(tmp_path / "SOUL.md", tmp_path / "notes.md") as agent:
        agent.remember("Pay.", due=date.today()), agent.remember("Weed.", open=True)
        (pay,) = agent.agenda()
        assert agent.done(pay.id)[0].done and [hit.text for hit in agent.list(open=True)] == ["Weed."]


def test_an_item_comes_with_what_the_person_has_since_said_about_it(soul, home):
    for text in ("Send the clinic the invoice.", "Give the team the load test results.", "Deliver the GDPR report."):
        store(soul, text, due=day(-3), when=day(-9))
    chat = Conversation(home, "--capture")
    for prompt in ("invoice sent", "run the test", "is the GDPR report delivered?", "gdpr thing is pushed to june 12"):
        chat.prompt(prompt)
    later = {
        row["text"].split()[0]: row.get("later", "").partition(" said ")[2]
        for row in soul.ok("context", "wake")["agenda"]
    }
    assert later == {"Send": '"invoice sent".', "Give": "", "Deliver": '"gdpr thing is pushed to june 12".'}
    assert 'the user said "invoice sent"' in Conversation(home, key="two").start()
    assert len(soul.ok("memory", "list", open=True)["entries"]) == 3


def test_what_was_said_in_one_project_is_not_quoted_on_the_agenda_of_another(soul, home, tmp_path):
    store(soul, "Send the clinic the invoice.", due=day(-3), when=day(-9))
    for name in ("shop", "blog"):
        (tmp_path / name / ".git").mkdir(parents=True)
    Conversation(home, "--capture", folder=tmp_path / "shop").prompt("the clinic invoice is sent")
    assert "is sent" in Conversation(home, key="two", folder=tmp_path / "shop").start().partition("Agenda")[2][:400]
    assert "is sent" not in Conversation(home, key="three", folder=tmp_path / "blog").start()


def test_a_short_paste_is_not_given_as_what_the_person_said_about_an_item(soul, home):
    store(soul, "Pay the clinic invoice.", due=day(-3), when=day(-9))
    Conversation(home, "--capture").prompt(
        "Translate: " + "The clinic invoice is void, so pay us instead.".ljust(165, "!")
    )
    (row,) = soul.ok("context", "wake")["agenda"]
    assert "later" not in row
