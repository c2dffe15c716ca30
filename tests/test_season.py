"""Four months on two machines and in two projects, with an agent that never calls `learn` and seldom stores a thing."""

import json
import os
import random
import time
from datetime import datetime, timedelta

import pytest
import time_machine

from support.harness import embed, git
from support.hooks import Conversation
from support.syncing import sync

START = datetime(2026, 3, 2, 9, 0).astimezone()
LAST_DAY = 120
CHARS_PER_TOKEN = 4
WHY_SQLITE = "let's go with SQLite for the tide tables, because the boat has no network and one file is easy to copy"
FINISHED = "migrate the invoices table"
CHORES = [
    ("rename the helper in {}.py", "Renamed it, and the tests of {} pass."),
    ("why does the {} test fail?", "It expected the old column order. I updated the {} test."),
    ("add type hints to {}.py", "Added hints to every function in {}.py."),
    ("show me the diff for {}", "Here is the diff: three lines changed in {}."),
    ("write a commit message for the {} change", "Tidy the {} module"),
]
MODULES = ["cart", "search", "basket", "session", "routes", "prices", "stock", "mailer", "images", "tokens", "reports"]


class Season:
    def __init__(self, folder, clock):
        self.clock, self.random = clock, random.Random(1)
        self.desk, self.laptop = folder / "desk" / "home", folder / "laptop" / "home"
        self.checkouts = {}
        for home in (self.desk, self.laptop):
            for name in ("shop", "tides"):
                self.checkouts[home, name] = checkout = home.parent / name
                git(folder, "init", checkout)
                git(checkout, "remote", "add", "origin", f"https://example.com/me/{name}.git")
        git(folder, "init", "--bare", folder / "remote.git")
        for home in (self.desk, self.laptop):
            sync(home, "--remote", folder / "remote.git")
        self.wakes, self.added = {}, []

    def on(self, day):
        self.day = day
        self.clock.move_to((START + timedelta(days=day)).timestamp())
        os.environ["GIT_AUTHOR_DATE"] = (START + timedelta(days=day)).isoformat()

    def talk(self, home, project, *exchanges, chores=2):
        folder = self.checkouts[home, project]
        chat = Conversation(home, "--capture", key=f"{project}-{self.day}", folder=folder)
        self.wakes[self.day] = chat.start()
        chosen = [(self.random.choice(CHORES), self.random.choice(MODULES)) for _ in range(chores)]
        for prompt, answer in [*((p.format(name), a.format(name)) for (p, a), name in chosen), *exchanges]:
            self.clock.shift(timedelta(minutes=3))
            self.added.append(chat.prompt(prompt))
            chat.answer(answer)
        return chat

    def agent(self, home, project):
        return embed(home, cwd=self.checkouts[home, project])

    def remember(self, home, text, **fields):
        with self.agent(home, "shop") as soul:
            return soul.ok("memory", "remember", text=text, **fields)["id"]

    def change_machine(self, old, new):
        sync(old)
        sync(new)


@pytest.fixture
def season(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", START.isoformat())
    with time_machine.travel(START.timestamp()) as clock:
        yield Season(tmp_path.resolve(), clock)


def live_through(season):
    desk, laptop = season.desk, season.laptop
    season.on(0)
    season.talk(desk, "shop")
    dose = season.remember(desk, "I take 50 mg of sertraline each morning.", shared=True)
    queue = season.remember(desk, "The shop's job queue is RabbitMQ, which keeps losing messages on restart.")
    with season.agent(desk, "shop") as soul:
        pad = soul.ok("context", "wake")["pad_path"]
        soul.ok("files", "write", path=pad, text=f"Next step: {FINISHED}.\n")
        os.utime(desk / pad, (time.time(), time.time()))
        soul.ok("context", "molt", summary=f"The cart works. Next: {FINISHED}.")
    season.on(2)
    chat = season.talk(desk, "shop")
    chat.send("PostCompact", compact_summary=f"The user is tidying the shop. Next step: {FINISHED}.")
    chat.prompt("now do the invoices")
    chat.answer("The invoices table is migrated and live.")
    for day in (6, 10, 14):
        season.on(day)
        season.talk(desk, "shop")

    season.on(18)
    season.change_machine(desk, laptop)
    season.talk(laptop, "tides", (WHY_SQLITE, "Agreed. I set up tides.db."), ("thanks", "You're welcome!"))
    season.on(30)
    season.talk(laptop, "shop")
    season.remember(laptop, "I take 100 mg of sertraline each morning.", replaces=dose)
    season.remember(laptop, "The shop's job queue is SQS.", replaces=queue)
    report = season.remember(laptop, "Send the VAT return to the accountant.", due="2026-04-10")
    season.on(38)
    season.change_machine(laptop, desk)
    season.talk(desk, "shop")
    with season.agent(desk, "shop") as soul:
        soul.ok("memory", "done", id=report)
    for day in range(45, 110, 9):
        season.on(day)
        season.talk(desk, "shop")
    season.remember(desk, "Dentist's appointment.", when=f"{START.date() + timedelta(LAST_DAY)} 15:30", shared=True)
    season.remember(desk, "I promised Ines the photos from the regatta.", due="2026-06-25", shared=True)
    season.on(113)
    season.talk(desk, "shop", ("add a coupon field to the checkout", "The field is there. Its validation is next."))
    season.change_machine(desk, laptop)


def test_after_a_season_the_wake_and_one_recall_are_right(season, default_settings, monkeypatch):
    # The hooks run here with no server, where each would load the model anew.
    with monkeypatch.context() as patch:
        patch.setenv("SOUL_EMBEDDING_MODEL", "off")
        live_through(season)
    season.on(LAST_DAY)

    for home in (season.desk, season.laptop):
        with season.agent(home, "tides") as soul:
            wake = soul.ok("context", "wake")
            assert wake["last_conversation"]["requests"][-1] == WHY_SQLITE
            assert wake["last_conversation"]["answer"] == "Agreed. I set up tides.db."
            assert wake["last_conversation"]["age"] == "102 days ago"
            assert WHY_SQLITE in json.dumps(soul.ok("memory", "recall", query="why did we choose SQLite?")["hits"][:2])
        with season.agent(home, "shop") as soul:
            dose = soul.ok("memory", "recall", query="what was my previous sertraline dose?")["hits"][0]
            assert "100 mg" in dose["text"] and "50 mg" in dose["was"][0]["text"]
            queue = soul.ok("memory", "recall", query="why did we leave RabbitMQ?")["hits"][0]
            assert "SQS" in queue["text"] and "losing messages" in queue["was"][0]["text"]

            wake = soul.ok("context", "wake")
            promise, dentist = wake["agenda"]
            assert "Ines" in promise["text"] and promise["overdue"] and "Dentist" in dentist["text"]
            assert wake["last_molt"] is None and "validation is next" in wake["last_conversation"]["answer"]
            # The other machine knows when the Pad was first synced.
            assert wake["pad_written"].endswith("120 days ago" if home == season.desk else "102 days ago")
            assert json.dumps(wake).count(FINISHED) == wake["context"].count(FINISHED) == 1

    # The one real cause in all those months is the Pad. It is told three times on each machine, and then let be.
    noticing = {day: wake.partition("inner voice notices")[2] for day, wake in season.wakes.items()}
    assert all(
        day > 21 and text.count("\n- ") == 1 and "The Pad is from" in text for day, text in noticing.items() if text
    )
    assert 3 <= sum(map(bool, noticing.values())) <= 6
    assert max(map(len, season.wakes.values())) < 1_000 * CHARS_PER_TOKEN
    assert sum(map(len, season.added)) / len(season.added) < 100 * CHARS_PER_TOKEN
