"""The page over real HTTP, as a browser without JavaScript uses it."""

import html
import json
import re
import socket
import subprocess
from urllib.parse import urlencode

from soul_mcp import limits

from support.harness import Endpoint, embed, eventually, put
from support.page import HOSTILE, PAGES, fill, opened, stored, ui


def test_only_the_link_opens_it(home):
    fill(home, "a private matter")
    with opened(home) as site:
        assert site.host.startswith("127.0.0.1:")
        for path in ("/", "/shared/memory", "/page.css", f"{site.root[:-2]}/shared/memory", "/%C3%A9/shared/memory"):
            reply = site.send("GET", path)
            assert reply.status == 403
            assert site.root.strip("/") not in reply.text + str(reply.headers)
        for host in ("other.example", "127.0.0.1.example", f"{site.host}@other.example"):
            assert site.send("GET", "memory", Host=host).status == 421
        for origin in ("null", "http://other.example", "http://127.0.0.1", f"https://{site.host}"):
            assert site.send("POST", "memory", "do=forget&id=e0", Origin=origin).status == 403
        assert site.send("POST", "memory", **{"Content-Length": limits.REQUEST_BYTES + 1}).status == 413
        assert site.send("POST", "memory", **{"Transfer-Encoding": "chunked"}).status == 411

        reply = site.get("memory?do=forget&id=e0")
        assert "a private matter" in reply.text
        assert "set-cookie" not in reply.headers
        assert (reply.headers["referrer-policy"], reply.headers["cache-control"]) == ("same-origin", "no-store")
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    with opened(home) as again:
        assert again.root != site.root


def test_a_taken_port_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(ui(home, "--port", taken.getsockname()[1], "--json"), capture_output=True, check=False)
    assert done.returncode == 2
    assert "--port" in json.loads(done.stdout)["message"]


def test_looking_and_bad_input_create_no_home(home):
    with opened(home) as site:
        for page in PAGES:
            site.get(page)
        assert "soul-mcp install" in site.get("memory").text
        for path in ("nowhere", "entry?id=x", "memory?before=x", "edit?file=../x", "molt?path=SOUL.md"):
            assert site.send("GET", path).status == 404
        assert site.send("GET", f"{site.root}other-abcdef/memory").status == 404
        assert site.send("GET", "version?path=../x.md").status == 403
        assert site.send("GET", "history?page=x").status == 400
        for body in ("", "do=add&text=%FF", "do=add&text=+", "do=save&file=pad", "do=save&file=pad&text=%00"):
            assert site.send("POST", "memory", body).status == 400
        refused = site.post("memory", do="add", text="kept\nfor me", tags="x" * 200)
        assert (refused.status, refused.draft()) == (413, "kept\nfor me")
    assert not home.exists()


def test_add_correct_forget_and_their_undo(home):
    fill(home, "Backups run on Monday.")
    with opened(home) as site:
        added = site.post("memory", do="add", text="Đà Nẵng 🎉\nline two", tags="trip, sea side")
        assert (stored(home)[1].text, stored(home)[1].tags) == ("Đà Nẵng 🎉\nline two", ("trip", "sea side"))
        twice = site.post("memory", do="add", text="Đà Nẵng 🎉\nline two", tags="trip, sea side")
        assert len(twice.ids()) == 2 and "Undo" not in twice.text
        assert site.post("memory", do="forget", id=added.ids()[0]).ids() == ["e0"]

        [new] = site.post("memory", do="correct", id="e0", text="Backups run on Friday.").ids()
        old, correction = stored(home)
        assert (correction.id, correction.replaces, correction.when) == (new, ("e0",), old.when)
        late = site.post("memory", do="correct", id="e0", text="Backups run daily.")
        assert (late.status, late.draft()) == (409, "Backups run daily.")
        undone = site.post(f"entry?id={new}", do="forget", id=new, alone="")
        assert undone.ids() == ["e0"] and "counts again" in undone.text

        assert "on Friday" in site.get("forgotten").text
        assert "<del>Backups run on Friday.</del>" in site.get("history").text
        assert "on Friday" not in site.post("forgotten", do="restore", id=new).text
        assert site.get("memory").ids() == [new]

        key = "ghp_" + "a1B2" * 9
        assert "1 credential masked" in site.post("memory", do="add", text=f"The key is {key}").text
        assert key not in (home / "MEMORY.md").read_text(encoding="utf-8")


def test_paging_and_search(home):
    fill(home, "The Postgres deployment failed.", "long " * 900 + "ending", *(f"build {n} passed" for n in range(60)))
    with opened(home) as site:
        for path, wanted in (("memory", range(62)), ("memory?q=build", range(2, 62))):
            seen = []
            while path:
                reply = site.get(path)
                assert len(reply.ids()) <= 25
                seen, path = seen + reply.ids(), reply.older()
            assert sorted(seen) == sorted(f"e{n}" for n in wanted)
        assert "<mark>failed</mark>" in site.get("memory?q=what+fails").text
        for typed in ("postg", "deploym"):
            assert site.get(f"memory?q={typed}").ids() == ["e0"]
        assert "Nothing matches" in site.get("memory?q=zebra").text
        # An excerpt is corrected only where the whole text is.
        assert 'id="text-e1"' not in site.get("memory?before=e2").text
        assert "long " * 900 + "ending</textarea>" in site.get("entry?id=e1").text


def test_projects_are_kept_apart(home, tmp_path):
    (checkout := tmp_path / "my app").mkdir()
    put(home / "projects/a b#c-abcdef/MEMORY.md", "## 2024-01-01 10:00\nelsewhere\n")
    put(home / "projects/a b#c-abcdef/system/pad_append.json", '["src/api.py"]')
    with opened(home, "--project", checkout) as site:
        site.post("memory", do="add", text="only here")
        page = site.post("memory", do="add", text="for all", shared="on")
        assert [entry.text for entry in stored(home)] == ["for all"]
        assert "only here" in page.text and "elsewhere" not in page.text
        other = re.search(r'href="([^"]*abcdef/)memory"', page.text)[1]
        there = site.get(other + "memory").text
        assert "elsewhere" in there and "for all" in there and "only here" not in there
        assert "outside the project" in site.get(other + "context").text
        site.post("memory", do="forget", id=site.get("memory?q=only+here").ids()[0])
        assert "only here" in site.get("history").text
        assert "only here" not in site.get(other + "history").text


def test_a_collision_loses_neither_text(home):
    put(home / "system/pad.md", "first\n")
    with opened(home) as site:
        version = site.get("edit?file=pad").field("version")
        put(home / "system/pad.md", "theirs\n")
        clash = site.post("edit?file=pad", do="save", file="pad", version=version, text="\nmine\n")
        assert (clash.status, clash.draft()) == (409, "\nmine\n")
        assert "<del>theirs</del>" in clash.text
        assert (home / "system/pad.md").read_bytes() == b"theirs\n"

        site.post("edit?file=pad", do="save", file="pad", version=clash.field("version"), text=clash.draft())
        assert (home / "system/pad.md").read_bytes() == b"\nmine\n"
        history = site.get("history")
        assert "<del>theirs</del>" in history.text and "<ins>mine</ins>" in history.text
        kept = {"path": history.field("path"), "version": history.field("version")}
        assert "theirs" in site.get(f"version?{urlencode(kept)}").text
        assert "<del>mine</del>" in site.post("history", do="revert", **kept).text
        assert (home / "system/pad.md").read_bytes() == b"theirs\n"


def test_saving_keeps_line_ends_and_what_the_budget_cut(home):
    with opened(home) as site:
        for data in (b"a\nold\n", b"\xef\xbb\xbfa\r\nold\r\n", b"\n\nold", b"old\n" + b"filler line\n" * 9_000):
            put(home / "SOUL.md", data)
            form = site.get("edit?file=identity")
            text = form.draft().replace("old", "new")
            page = site.post("edit", do="save", file="identity", version=form.field("version"), text=text)
            assert (home / "SOUL.md").read_bytes() == data.replace(b"old", b"new")
        assert "Cut to fit" in page.text


def test_context_is_what_wake_gives_and_faults_are_named(home):
    put(home / "system/pad_append.json", '["knowledge/plan.md", "gone.md"]')
    put(home / "knowledge/plan.md", "# Plan\nShip it.\n")
    with embed(home) as soul:
        wake = soul.ok("context", "wake")
    with opened(home) as site:
        page = html.unescape(site.get("context").text)
        assert wake["context"].strip() in page
        assert wake["problems"][0]["message"] in page and "Edit the pins" in page

        put(home / "SOUL.md", "caf\xe9".encode("latin-1"))
        put(home / "MEMORY.md", "## 2024-01-01\nhello".encode("utf-16"))
        put(
            home / ".state/voice.jsonl",
            '{"voices": [3, {"sources": 1, "text": "\\ud800"}], "input_tokens": "x"}\n{}\n[',
        )
        assert "not UTF-8" in site.send("GET", "edit?file=identity").text
        assert site.post("edit", do="save", file="identity", text="over it").draft() == "over it"
        assert (home / "SOUL.md").read_bytes() == b"caf\xe9"
        page = site.get("memory").text
        assert "not UTF-8" in page and "No memories yet" not in page
        assert "2 consultations" in site.get("voice").text


def test_each_voice_is_beside_what_it_drew_on(home):
    with Endpoint(default="Mind the backfill.") as model, embed(home, env=model.env(SOUL_FLOW_ENABLED="1")) as soul:
        source = soul.ok("memory", "remember", text="The invoices need a backfill.")["id"]
        soul.ok("files", "write", path="system/pad.md", text="The Pad of that day.")
        journal = soul.ok("context", "molt", summary="Left the export half done.")["journal"]
        soul.ok("soul", "inquiry", inquiry="What about the invoices?")
        soul.ok("soul", "flow")
        eventually((home / ".state/notification.json").exists)
    with opened(home) as site:
        page = site.get("voice").text
        assert page.count("Mind the backfill.") == 3
        for shown in ("What about the invoices?", "need a backfill", "half done", "33 tokens in, 21 tokens out"):
            assert shown in page
        assert "Mind the backfill." in site.get("context").text
        assert "half done" in site.get("journal").text
        assert "The Pad of that day." in site.get(f"molt?path={journal}").text
        site.post("memory", do="forget", id=source)
        assert "need a backfill" not in site.get("voice").text


def test_stored_text_stays_text(home):
    with Endpoint(default=HOSTILE) as model, embed(home, env=model.env()) as soul:
        kept = soul.ok("memory", "remember", text=HOSTILE, tags=['"><img>'])["id"]
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text=f"{HOSTILE}!")["id"])
        soul.ok("files", "write", path="system/pad.md", text=f"# {HOSTILE}")
        soul.ok("files", "replace", path="system/pad.md", old="quoted", new="cited")
        soul.ok("context", "molt", summary=HOSTILE)
        soul.ok("soul", "inquiry", inquiry=HOSTILE)
    with opened(home) as site:
        for page in (*PAGES, f"entry?id={kept}", "memory?" + urlencode({"q": HOSTILE, "did": "added", "it": HOSTILE})):
            text = site.get(page).text
            assert "&lt;/textarea&gt;" in text
            assert (text.count("<script"), text.count("<img")) == (1, 1), page


def test_read_only_offers_and_makes_no_change(home):
    fill(home, "kept")
    before = {path: path.read_bytes() for path in home.rglob("*")}
    with opened(home, "--read-only") as site:
        for page in ("memory", "memory?q=kept", "entry?id=e0", "context", "history"):
            text = site.get(page).text
            assert "Read-only" in text and 'method="post"' not in text
        for action in ("add", "correct", "forget", "restore", "save", "revert"):
            assert site.post("memory", do=action, id="e0", text="x", file="pad", path="SOUL.md").status == 403
    assert {path: path.read_bytes() for path in home.rglob("*")} == before
