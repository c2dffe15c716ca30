"""Times one home through every interface. Each figure is a median in milliseconds, unless its name says otherwise."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles
from unittest import mock

import httpx

from benchmarks import homes
from benchmarks.clients import Http, Stdio
from soul_mcp import SoulAgent
from soul_mcp.server.grants import Grant, Grants
from soul_mcp.tools.toolbox import TOOLS
from tests.support.harness import Endpoint

SOUL = [sys.executable, "-m", "soul_mcp"]
BARE = [sys.executable, str(Path(__file__).with_name("bare.py"))]
PAGES = [
    "about",
    "memory",
    "memory?on=2025-12",
    "agenda",
    "conversations",
    "forgotten",
    "learned",
    "context",
    "voice",
    "history",
]


def clean_environment():
    dropped = "SOUL_(?!EMBEDDING|MULTILINGUAL)|ANTHROPIC_|OPENAI_|PYTHONDONTWRITEBYTECODE"
    return {name: value for name, value in os.environ.items() if not re.match(dropped, name)}


class Bench:
    def __init__(self, folder, texts, pool):
        self._folder, self._home, self._texts, self._pool = folder, folder / "home", texts, pool
        self._env = clean_environment() | {"SOUL_CACHE": str(folder / "cache")}
        self._where = ["--home", str(self._home), "--project", "none"]
        self._serve = [*SOUL, "serve", *self._where]
        self._samples = defaultdict(list)

    def run(self, brief):
        """`brief` takes only the figures that show how cost grows."""
        self._server()
        self._starts()
        self._warm_hooks()
        if not brief:
            self._every_action()
            self._signed_in()
            self._commands()
            self._python()
            self._page()
            self._whole_home_commands()
            self._import()
        return {name: median(values) for name, values in self._samples.items() if values}

    def _time(self, name, work, *arguments, **fields):
        started = time.perf_counter()
        result = work(*arguments, **fields)
        self._samples[name].append(1e3 * (time.perf_counter() - started))
        return result

    def _question(self):
        return self._texts.question(self._texts.random.choice(self._pool))

    def _recalls(self, server, name, count):
        for _ in range(count):
            self._time(name, server.act, "memory", "recall", query=self._question())

    def _server(self):
        with Stdio(self._serve, self._env) as server:
            self._time("first recall, no index", server.act, "memory", "recall", query=self._question())
            self._time("then until index_ready", server.settle)
        with Stdio(self._serve, self._env) as server:
            server.settle()
            time.sleep(2)
            self._recalls(server, "recall", 200)
            self._samples["recall, p95"] = quantiles(self._samples["recall"], n=20)[-1:]
            for _ in range(50):
                self._time("recall, all", server.act, "memory", "recall", query=self._question(), all=True)
            self._samples["resident MB"].append(server.rss_mb())
            for _ in range(200):
                self._time("remember", server.act, "memory", "remember", text=self._texts.sentence())
            server.settle()
            for _ in range(30):
                self._time("list", server.act, "memory", "list")
            for action, fields in (("wake", dict), ("molt", lambda: {"summary": self._texts.sentence()})):
                for _ in range(30):
                    self._time(action, server.act, "context", action, **fields())
            for word in ("zyxone", "zyxtwo", "zyxthree"):
                self._time("outside edit, until found", self._edit, server, word)
            server.settle()
            time.sleep(2)
            before = server.cpu_seconds()
            time.sleep(5)
            self._samples["idle CPU, %"].append((server.cpu_seconds() - before) / 5 * 100)

    def _edit(self, server, word):
        file = next(self._home.glob("notes/*/*.md"), self._home / "MEMORY.md")
        data = file.read_bytes()
        middle = data.index(b".\n", len(data) // 2)
        file.write_bytes(data[:middle] + f" {word}".encode() + data[middle:])
        while not any(word in hit["text"] for hit in server.act("memory", "recall", query=word)["hits"]):
            time.sleep(0.01)

    def _starts(self):
        for _ in range(5):
            with Stdio(BARE, self._env) as bare:
                self._samples["start, bare SDK server"].append(1e3 * bare.startup)
                for _ in range(100):
                    self._time("empty call, bare SDK server", bare.call, "nothing", {})
            started = time.perf_counter()
            with Stdio(self._serve, self._env) as server:
                self._samples["start to tools/list"].append(1e3 * server.startup)
                server.act("memory", "recall", query=self._question())
                self._samples["start to first recall"].append(1e3 * (time.perf_counter() - started))
                for _ in range(100):
                    self._time("soul settings", server.act, "soul", "settings")

    def _warm_hooks(self):
        with Stdio(self._serve, self._env) as server:
            server.settle()
            self._recalls(server, "recall", 1)
            for _ in range(20):
                self._time("python -c pass", subprocess.run, [sys.executable, "-c", "pass"], env=self._env, check=True)
                self._hooks("with a server")

    def _hooks(self, how):
        for name, event in (
            ("start", {"hook_event_name": "SessionStart", "source": "startup"}),
            ("prompt", {"hook_event_name": "UserPromptSubmit", "prompt": self._question()}),
        ):
            event["session_id"] = str(uuid.uuid4())
            self._command(f"hook {how}: {name}", "hook", "--capture", stdin=json.dumps(event))

    def _signed_in(self):
        """The same recalls, in turn, with the bearer token and as a client that has signed in."""
        origin, grants = "https://soul.example", Grants(self._home)
        fields = {"client_id": "bench", "name": "bench", "redirect": origin, "scopes": [], "signed_in": 0}
        token, _ = grants.add(Grant(id="bench", resource=f"{origin}/mcp", read_only=False, **fields), {})
        with (
            Http(self._serve, self._env) as plain,
            Http([*self._serve, "--public-url", origin], self._env, token=token) as public,
        ):
            for _ in range(100):
                question = self._question()
                for name, server in (("with the bearer token", plain), ("signed in", public)):
                    self._time(f"HTTP: recall {name}", server.act, "memory", "recall", query=question)
        grants.revoke("bench")

    def _every_action(self):
        for name, client in (("stdio", Stdio), ("HTTP", Http)):
            with Endpoint() as model, client(self._serve, self._env | model.env()) as server:
                server.settle()
                for turn in range(7):
                    self._round(server, name, f"knowledge/bench-{name}-{turn}.md")
        missing = {f"stdio: {tool} {action}" for tool in TOOLS for action in TOOLS[tool].actions} - self._samples.keys()
        # That action would open a browser. The page itself is timed in `_page`.
        assert missing == {"stdio: context page"}, f"not timed: {missing}"

    def _round(self, server, interface, path):
        def act(tool, action, **fields):
            return self._time(f"{interface}: {tool} {action}", server.act, tool, action, **fields)

        for tool, actions in {
            "psyche": "pad identity knowledge skills manual",
            "soul": "flow dismiss settings manual",
            "context": "wake rebuild manual",
            "memory": "list reset stats manual",
            "learn": "manual",
            "files": "list",
        }.items():
            for action in actions.split():
                act(tool, action)
        act("memory", "recall", query=self._question())
        act("soul", "inquiry", inquiry=self._question())
        act("memory", "ask", question=self._question())
        act("soul", "config", delay_seconds=self._texts.random.randint(30, 9999), consultation_past_count=None)
        act("soul", "voice", set=None, prompt=None)
        act("context", "molt", summary=self._texts.sentence())
        entry = act("memory", "remember", text=self._texts.sentence())["id"]
        for action in ("get", "forget", "restore"):
            act("memory", action, id=entry)
        to_do = act("memory", "remember", text=self._texts.sentence(), open=True)["id"]
        act("memory", "done", id=to_do)
        self._learn(act)
        version = act("files", "write", path=path, text=f"Draft: {self._texts.sentence()}")["version"]
        act("files", "replace", path=path, old="Draft:", new="Final:")
        act("files", "read", path=path)
        act("files", "history", path=path)
        act("files", "restore", path=path, version=version)
        act("files", "delete", path=path)
        server.settle()

    def _learn(self, act):
        said = f"From now on, always keep this in mind. {self._texts.sentence()}"
        event = {"hook_event_name": "UserPromptSubmit", "session_id": str(uuid.uuid4()), "prompt": said}
        self._command("hook with a server: prompt, to learn from", "hook", "--record", stdin=json.dumps(event))
        review = act("learn", "review")
        turn = next(turn for turn in review["turns"] if said in turn["text"])
        act("learn", "apply", batch=review["batch"], changes=[{"text": said, "source": turn["id"], "quote": said}])
        act("learn", "undo", batch=review["batch"])

    def _command(self, name, *words, stdin="", where=None):
        argv = [*SOUL, *words, *(where or self._where)]
        self._time(name, subprocess.run, argv, env=self._env, input=stdin.encode(), capture_output=True, check=True)

    def _commands(self):
        for _ in range(3):
            self._command("command: remember", "remember", self._texts.sentence())
            self._command("command: recall", "recall", self._question())
            self._command("command: call context wake", "call", "context", "wake")
            self._command("command: list", "list")
            self._hooks("alone")

    def _python(self):
        with mock.patch.dict(os.environ, self._env):
            agent = SoulAgent(str(self._home / "SOUL.md"), str(self._home / "MEMORY.md"))
        agent.recall(self._question())
        for _ in range(30):
            self._time("Python: recall", agent.recall, self._question())
        for _ in range(30):
            self._time("Python: remember", agent.remember, self._texts.sentence())
        agent.close()

    def _page(self):
        with (
            subprocess.Popen([*SOUL, "ui", *self._where], env=self._env, stdout=subprocess.PIPE, text=True) as page,
            httpx.Client(base_url=page.stdout.readline().strip(), trust_env=False, timeout=120) as browser,
        ):
            try:
                for turn in range(8):
                    for address in (*PAGES, f"memory?q={self._question()}", f"about?q={self._question()}"):
                        name = "page: " + re.sub(r"\?q=.*", ", search", address) if turn else "page: first visit"
                        self._time(name, browser.get, f"all/{address}").raise_for_status()
                        # The redirect is not followed, so the timed visit is the first after the write.
                        browser.post("all/memory", data={"do": "add", "text": self._texts.sentence()})
                        name += ", after a write" if turn else ""
                        self._time(name, browser.get, f"all/{address}").raise_for_status()
            finally:
                page.terminate()
        del self._samples["page: first visit"]

    def _whole_home_commands(self):
        home, remote = ["--home", str(self._home)], self._folder / "remote.git"
        self._command("command: remember", "remember", "The zyxfour stands by the door.")
        self._command("command: erase", "erase", "zyxfour", "--yes", where=home)
        subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
        self._command("command: first sync", "sync", "--remote", str(remote), where=home)
        self._command("command: remember", "remember", self._texts.sentence())
        self._command("command: sync of one entry", "sync", where=home)

    def _import(self):
        homes.write_export(export := self._folder / "conversations.json", self._texts, 10_000)
        with Stdio(self._serve, self._env) as server:
            server.settle()
            self._command("command: import of 10,000 messages", "import", str(export))
            for _ in range(20):
                time.sleep(1)
                # Looking before the call would make the embedding pause for it.
                took = self._time_of_recall(server)
                if server.act("memory", "stats")["index_ready"]:
                    break
                self._samples["recall, a second apart, while an import is embedded"].append(took)
            server.settle()
            for _ in range(20):
                time.sleep(1)
                self._samples["recall, a second apart"].append(self._time_of_recall(server))
        for name in ("recall, a second apart", "recall, a second apart, while an import is embedded"):
            if len(self._samples[name]) > 1:
                self._samples[f"{name}, p95"] = quantiles(self._samples[name], n=20, method="inclusive")[-1:]

    def _time_of_recall(self, server):
        started = time.perf_counter()
        server.act("memory", "recall", query=self._question())
        return 1e3 * (time.perf_counter() - started)
