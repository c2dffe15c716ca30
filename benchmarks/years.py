"""Five years of heavy use beside five weeks: what the daily calls cost with 500,000 kept turns and with 10,000."""

import json
import os
import subprocess
import time
import uuid
from collections import defaultdict
from dataclasses import asdict
from datetime import datetime, timedelta
from statistics import median

from benchmarks import homes
from benchmarks.clients import Stdio
from benchmarks.speed import SOUL, clean_environment
from soul_mcp.config import Config
from soul_mcp.memory.reviewed import Receipt
from soul_mcp.store import entries, layout
from soul_mcp.store.projects import find_project

SIZES = (10_000, 500_000)
TURNS_A_DAY, TURNS_A_CONVERSATION, TURNS_A_REVIEW = 274, 20, 200
PROJECTS, PROJECTS_A_WEEK = 12, 3


class Years:
    """The home in `folder` is built once, and used again by a later run."""

    def __init__(self, folder, turns, seed, distinct):
        self.home, self.checkout = folder / "home", folder / "app"
        self.env = clean_environment() | {"SOUL_CACHE": str(folder / "cache"), "SOUL_HOME": str(self.home)}
        self._folder, self._turns, self._texts = folder, turns, homes.Texts(seed)
        sentence = self._texts.sentence
        self._prompts = [sentence() for _ in range(distinct // 2)]
        self._answers = [" ".join(sentence() for _ in range(4)) for _ in range(distinct // 8)]
        self._facts = [sentence() for _ in range(distinct // 4)]
        self._samples = defaultdict(list)
        self._texts.random.seed()

    def build(self):
        if (self._folder / "built").exists():
            return
        (self.checkout / ".git").mkdir(parents=True)
        own = find_project(Config.load(str(self.home), str(self.checkout))).name
        self._write_history([own, *(f"other{number}-{number:06x}" for number in range(1, PROJECTS))])
        subprocess.run(["git", "init", "--quiet", "--bare", self._folder / "remote.git"], check=True)
        for home in (self.home, self._folder / "other"):
            self._run("sync", "--home", home, "--remote", self._folder / "remote.git")
        (self._folder / "built").touch()

    def _write_history(self, projects):
        """A few projects are worked on in each week, and the first in all. Every review has learned one fact."""
        choose, now = self._texts.random.choice, datetime.now().astimezone()
        files, unreviewed = defaultdict(list), []
        for number in range(self._turns):
            when = now - timedelta(days=(self._turns - number) / TURNS_A_DAY)
            if number % TURNS_A_CONVERSATION == 0:
                month = when.toordinal() // 30
                others = [projects[1 + (month + step) % (PROJECTS - 1)] for step in range(PROJECTS_A_WEEK - 1)]
                project, key = choose([projects[0], *others]), str(uuid.uuid4())
            text = f"Assistant: {choose(self._answers)}" if number % 2 else f"User: {choose(self._prompts)}"
            turn = entries.Entry(entries.new_id(), text, when, origin="capture", via="claude-code", conversation=key)
            files[layout.turns_path(project, when.date(), True, self.home)].append(entries.render(turn))
            unreviewed.append(turn.id)
            if len(unreviewed) == TURNS_A_REVIEW:
                batch = entries.new_id()
                fact = entries.Entry(entries.new_id(), choose(self._facts), when, batch=batch, source=turn.id)
                files[layout.memory_path(project)].append(entries.render(fact))
                fields = dict.fromkeys(Receipt.__annotations__, ()) | {"reviewed": unreviewed, "facts": [fact.id]}
                fields |= {"batch": batch, "source": "conversations", "project": project, "via": "bench"}
                receipt = asdict(Receipt(**fields | {"when": when.isoformat()}))
                self._put(f".reviewed/conversations-{batch}.json", json.dumps(receipt).encode(), when)
                unreviewed = []
        for path, parts in files.items():
            self._put(path, b"\n".join(parts), now)

    def _put(self, path, data, when):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_bytes(data)
        os.utime(self.home / path, (when.timestamp(), when.timestamp()))

    def run(self):
        """Medians in milliseconds, of the time that passes and of the time that the processors work."""
        self.build()
        serve = [*SOUL, "serve"]
        with Stdio(serve, self.env, self.checkout) as server:
            server.settle()
        with Stdio(serve, self.env, self.checkout) as server:
            server.settle()
            for _ in range(20):
                self._time("prompt's hook", server, self.prompt)
                # The first recall after a turn is the usual one, and has to take that turn in.
                self._time("recall after a turn", server, server.act, "memory", "recall", query=self.question())
                self._time("recall", server, server.act, "memory", "recall", query=self.question())
                self._time("wake", server, server.act, "context", "wake")
            self._samples["resident MB"].append(server.rss_mb())
        for _ in range(3):
            self._time("prompt's hook, no server", None, self.prompt)
            self._time("start's hook, no server", None, self._hook, hook_event_name="SessionStart", source="startup")
            self._a_day_on(self._folder / "other")
            self._run("sync", "--home", self._folder / "other")
            self._a_day_on(self.home)
            self._time("a day's sync", None, self._run, "sync")
        return {name: median(values) for name, values in self._samples.items()}

    def question(self):
        return self._texts.question(self._texts.random.choice(self._prompts))

    def prompt(self):
        self._hook(hook_event_name="UserPromptSubmit", prompt=self.question())

    def _hook(self, **event):
        event |= {"session_id": str(uuid.uuid4()), "cwd": str(self.checkout)}
        self._run("hook", "--capture", stdin=json.dumps(event).encode())

    def _a_day_on(self, home):
        now = datetime.now().astimezone()
        file = home / layout.turns_path("", now.date(), True, home)
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as opened:
            for text in self._texts.random.choices(self._prompts, k=TURNS_A_DAY):
                turn = entries.Entry(entries.new_id(), f"User: {text}", now, origin="capture", conversation="day")
                opened.write(b"\n" + entries.render(turn))

    def _run(self, *arguments, stdin=b""):
        subprocess.run([*SOUL, *map(str, arguments)], input=stdin, env=self.env, check=True, stdout=subprocess.DEVNULL)

    def _time(self, name, server, work, *arguments, **fields):
        def cpu_seconds():
            children = os.times()
            return children.children_user + children.children_system + (server.cpu_seconds() if server else 0)

        cpu, started = cpu_seconds(), time.perf_counter()
        work(*arguments, **fields)
        self._samples[name].append(1e3 * (time.perf_counter() - started))
        self._samples[f"{name}, CPU"].append(1e3 * (cpu_seconds() - cpu))


def measure(folder, seed, distinct):
    """The columns of a table: one for each size, and how many times as much the larger costs."""
    small, large = (Years(folder / str(turns), turns, seed, distinct).run() for turns in SIZES)
    ratios = {name: large[name] / (small[name] or 1) for name in small}
    return {f"{SIZES[0]:,} turns": small, f"{SIZES[1]:,} turns": large, "times": ratios}
