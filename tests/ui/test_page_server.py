"""What holds for every page: who gets in, bad input, stored text, and read-only."""

import contextlib
import json
import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit
from urllib.request import url2pathname

import pytest

from soul_mcp import limits

from support.harness import Endpoint, embed, eventually, put, serve
from support.learning import record
from support.page import HOSTILE, PAGES, command, fill, opened, visiting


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
        assert site.send("POST", "memory", iter([b"do=forget&id=e0"])).status == 411
        # The refusal comes before the body, which is therefore never sent.
        with socket.create_connection((site.base.host, site.base.port)) as connection:
            head = f"POST {site.base.path} HTTP/1.1\r\nHost: {site.host}\r\nContent-Length: {limits.REQUEST_BYTES + 1}"
            connection.sendall(f"{head}\r\n\r\n".encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 413")

        reply = site.get("memory?do=forget&id=e0")
        assert "a private matter" in reply.text
        assert "set-cookie" not in reply.headers
        assert (reply.headers["referrer-policy"], reply.headers["cache-control"]) == ("same-origin", "no-store")
        policy = reply.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    with opened(home) as again:
        assert again.root != site.root


@pytest.fixture
def browser(tmp_path):
    """A stand-in for the program that opens addresses. It has the `env` that puts it on PATH, and gives the `link`."""
    if sys.platform == "win32":
        pytest.skip("Windows opens a link without a program on PATH")
    given = tmp_path / "given"
    for opener in ("xdg-open", "open"):
        script = f'#!/bin/sh\necho noise\necho "$@" > "{given}.part"\nmv "{given}.part" "{given}"\n'
        put(tmp_path / "bin" / opener, script).chmod(0o755)

    def link():
        eventually(given.exists)
        argument = given.read_text(encoding="utf-8").strip()
        browser.file = file = Path(url2pathname(urlsplit(argument).path))
        assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
        found = re.search('url=(.*?)"', file.read_text(encoding="utf-8"))[1]
        assert urlsplit(found).path.strip("/") not in argument
        return found

    browser = SimpleNamespace(env={"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}, link=link)
    return browser


def test_open_keeps_the_secret_off_the_command_line(home, browser):
    fill(home, "a private matter")
    with contextlib.ExitStack() as stack:
        started = subprocess.Popen(command(home, "--open"), stdout=subprocess.PIPE, env=os.environ | browser.env)
        stack.callback(stack.enter_context(started).kill)
        assert started.stdout.readline().decode().strip() == browser.link()
        with visiting(browser.link()) as site:
            assert "a private matter" in site.get("memory").words
        assert not browser.file.parent.exists()


def test_the_agent_opens_the_page_without_learning_its_link(home, browser):
    fill(home, "a private matter")
    with serve(home, env=browser.env) as soul:
        result = soul.ok("context", "page")
        link = browser.link()
        assert urlsplit(link).path.strip("/") not in str(result) and str(urlsplit(link).port) not in str(result)
        with visiting(link) as site:
            site.post("memory", do="add", text="Typed on the page.")
        assert "Typed on the page." in str(soul.ok("context", "wake"))
        soul.ok("context", "page")
        assert browser.link() == link
    assert not browser.file.parent.exists()
    with pytest.raises(ConnectionError):
        socket.create_connection(("127.0.0.1", urlsplit(link).port))


def test_the_agent_is_told_when_no_browser_starts(home, browser, tmp_path):
    for opener in (tmp_path / "bin").iterdir():
        put(opener, "#!/bin/sh\nexit 3\n")
    with serve(home, env=browser.env) as soul:
        assert "No browser" in soul.call("context", "page")["message"]


def test_a_taken_port_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(command(home, "--port", taken.getsockname()[1], "--json"), capture_output=True)
    assert done.returncode == 2
    assert "--port" in json.loads(done.stdout)["message"]


def test_looking_and_bad_input_create_no_home(home):
    with opened(home) as site:
        for page in PAGES:
            site.get(page)
        assert "soul-mcp install" in site.get("memory").text
        for path in ("nowhere", "entry?id=x", "edit?file=../x", "molt?path=SOUL.md", "version?path=../x.md"):
            assert site.send("GET", path).status == 404, path
        assert site.send("GET", "../other-abcdef/memory").status == 404
        for path in ("history?page=x", "memory?on=soon", "memory?source=x"):
            assert site.send("GET", path).status == 400, path
        for path in ("memory?page=-99", "memory?page=" + "9" * 30, "memory?on=1900-01-01", "memory?notice=old"):
            site.get(path)
        bodies = ("", "do=add&text=%FF", "do=add&text=+", "do=save&file=pad", "do=save&file=pad&text=%00", "do=forget")
        for body in (*bodies, "do=always&id=x", "do=keep-all", "do=pin", "do=find-copies"):
            assert site.send("POST", "memory", body).status == 400, body
        refused = site.post("memory", do="add", text="kept\nfor me", tags="x" * 200)
        assert (refused.status, refused.draft()) == (413, "kept\nfor me")
    assert not home.exists()


def test_stored_text_stays_text(home):
    [turn] = record(home, HOSTILE)
    with Endpoint(default=HOSTILE) as model, embed(home, env=model.env()) as soul:
        batch = soul.ok("learn", "review")["batch"]
        soul.ok("learn", "apply", batch=batch, changes=[{"text": f"Said {HOSTILE}", "source": turn, "quote": HOSTILE}])
        kept = soul.ok("memory", "remember", text=HOSTILE, tags=['"><img>'], always=True)["id"]
        soul.ok("memory", "remember", text=f"Do {HOSTILE}", due="today")
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text=f"{HOSTILE} again")["id"])
        soul.ok("files", "write", path="system/pad.md", text=f"# {HOSTILE}")
        soul.ok("files", "replace", path="system/pad.md", old="quoted", new="cited")
        soul.ok("files", "write", path="system/pad_append.json", text=json.dumps([HOSTILE]))
        soul.ok("context", "molt", summary=HOSTILE)
        soul.ok("soul", "inquiry", inquiry=HOSTILE)
    with opened(home) as site:
        filters = [f"memory?{urlencode({name: HOSTILE[:99]})}" for name in ("q", "tag", "host")]
        replies = [site.get(page) for page in (*PAGES, f"entry?id={kept}", f"entry?id={turn}", *filters)]
        replies[PAGES.index("erase")] = site.post("erase", do="find-copies", text=HOSTILE)
        for reply in replies:
            assert "&lt;/textarea&gt;" in reply.text, reply.url
            assert (reply.text.count("<script"), reply.text.count("<img")) == (1, 1), reply.url


def test_read_only_offers_and_makes_no_change(home):
    fill(home, "kept")
    put(home / "knowledge/plan.md", "Ship it.")
    with embed(home) as soul:
        soul.ok("memory", "remember", text="I am left-handed.", always=True)
        soul.ok("memory", "forget", id=soul.ok("memory", "remember", text="gone")["id"])
        soul.ok("files", "replace", path="knowledge/plan.md", old="Ship", new="Hold")

    def files():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    before = files()
    with opened(home, read_only=True) as site:
        for page in {*PAGES, "memory?q=kept", "entry?id=e0"} - {"edit?file=pad"}:
            text = site.get(page).text
            assert "Read-only" in text and 'method="post"' not in text, page
            assert "/edit?" not in text and "Restore…" not in text, page
        assert site.send("GET", "edit?file=pad").status == 403
        for action in (
            "add",
            "correct",
            "forget",
            "restore",
            "save",
            "revert",
            "move",
            "always",
            "pin",
            "erase",
            "done",
        ):
            assert site.post("memory", do=action, id="e0", text="x", file="pad", path="SOUL.md").status == 403
    assert files() == before
