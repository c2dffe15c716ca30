"""Running the page, and visiting it as a browser without JavaScript does."""

import contextlib
import html
import re
import sys
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlencode

import httpx
from click.testing import CliRunner

from soul_mcp.app import App
from soul_mcp.cli.main import cli
from soul_mcp.config import Config
from soul_mcp.store import entries
from soul_mcp.ui.server import PageServer

from support.exports import chatgpt_chat
from support.harness import PATIENCE, put

PAGES = (
    "about",
    "memory",
    "agenda",
    "conversations",
    "forgotten",
    "erase",
    "purge",
    "learned",
    "context",
    "edit?file=pad",
    "pins",
    "voice",
    "journal",
    "history",
)
HOSTILE = '</textarea><script>document.title="ran"</script><img src="/pixel.png"> ![x](/pixel.png) "quoted" {{ 7*7 }}'


@dataclass
class Reply:
    status: int
    headers: httpx.Headers
    text: str
    url: str

    @property
    def words(self):
        """What a person reads in the page's main part."""
        main = self.text.partition("<main")[2].partition("</main>")[0]
        return _plain(re.sub(r'<textarea.*?</textarea>|<form id="many".*?</form>', "", f"<main{main}", flags=re.S))

    @property
    def notice(self):
        return _plain(re.search(r'<form class="toast".*?<span>(.*?)</span>', self.text, re.S)[1])

    @property
    def error(self):
        return _plain(re.search(r'id="error"[^>]*>(.*?)</p>', self.text, re.S)[1])

    def row(self, key):
        """The words of one row of a list."""
        return _plain(re.search(rf'id="[ma]-{key}">(.*?)</article>', self.text, re.S)[1])

    def turn_numbers(self, topic):
        """Which turns of a chat from `import_overlapping_chats` are shown, in order."""
        return [int(number) for number in re.findall(rf"(?:You|Assistant) {topic} (\d+)", self.words)]

    def field(self, name):
        return html.unescape(re.search(f'name="{name}" value="([^"]*)"', self.text)[1])

    def draft(self):
        return html.unescape(re.search(r'<textarea id="editor".*?>\n(.*?)</textarea>', self.text, re.S)[1])

    def ids(self, section=""):
        """The memories shown, in order; with `section`, those in the section of that id."""
        text = self.text.partition(f'<section id="{section}"')[2].partition("</section>")[0] if section else self.text
        return re.findall(r'<article class="memory[^"]*" id="m-([^"]+)"', text)

    def link(self, text, exactly=False):
        """The address of the first link whose words hold `text`, or None."""
        links = re.findall(r'<a [^>]*?href="([^"]+)"[^>]*>(.*?)</a>', self.text, re.S)
        found = (
            address for address, words in links if text == _plain(words) or (text in _plain(words) and not exactly)
        )
        return next(map(html.unescape, found), None)

    def forms(self, button):
        """The hidden fields and ticked boxes of each form that has a button with these words."""
        forms = re.findall(r'<form (?!id="many").*?</form>', self.text, re.S)
        return [_hidden_fields(form) for form in forms if re.search(f"<button[^>]*>{re.escape(button)}</button>", form)]


def _plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def _hidden_fields(form):
    fields = {}
    for name, value in re.findall(
        r'<input type="(?:hidden|checkbox(?=[^>]* checked))" name="([^"]*)" value="([^"]*)"', form
    ):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


class Site:
    """An address is taken from the view that the page opens on, such as "memory" or "../shared/memory"."""

    def __init__(self, link, client):
        self.link, self._client = link, client
        self.base = httpx.URL(link).join(client.get(link, follow_redirects=False).headers["location"])
        self.host = self.base.netloc.decode()
        self.root = httpx.URL(link).path

    def send(self, method, address, body=None, **headers):
        response = self._client.request(method, self.base.join(address), content=body, headers=headers)
        return Reply(response.status_code, response.headers, response.text, str(response.url))

    def get(self, address):
        reply = self.send("GET", address)
        assert reply.status == 200, reply.words
        return reply

    def post(self, address, /, **fields):
        body = urlencode(fields, doseq=True).replace("%0A", "%0D%0A")
        return self.send("POST", address, body, Origin=f"http://{self.host}")

    def press(self, page, button, number=0):
        """Send the form of one of the page's buttons."""
        return self.post(page.url, **page.forms(button)[number])


def command(home, *args):
    return [sys.executable, "-m", "soul_mcp", "ui", "--home", str(home), *map(str, args)]


@contextlib.contextmanager
def visiting(link):
    with httpx.Client(follow_redirects=True, timeout=PATIENCE, trust_env=False) as client:
        yield Site(link, client)


@contextlib.contextmanager
def opened(home, **flags):
    """The page's real server, in a thread. `flags` are `project`, `allow` and `read_only`."""
    with App(Config.load(str(home), **flags), background=True) as app, PageServer(app, 0) as server:
        thread = threading.Thread(target=server.run)
        thread.start()

        def stop():
            server.stop()
            thread.join()

        try:
            with visiting(server.link) as site:
                site.stop, site.server = stop, server
                yield site
        finally:
            stop()


def write_entries(file, *made):
    put(file, b"\n".join(map(entries.render, made)))


def fill(home, *texts):
    """Entries e0, e1 and so on, an hour apart, the last the newest."""
    start = datetime.now() - timedelta(hours=len(texts))
    made = [entries.Entry(f"e{at}", text, start + timedelta(hours=at)) for at, text in enumerate(texts)]
    write_entries(home / "MEMORY.md", *made)


def stored(folder):
    return entries.parse((folder / "MEMORY.md").read_bytes())


def import_overlapping_chats(home, folder, turns):
    """Two chats, "About Bread" and "About Boats", whose turns "Bread 0", "Boats 0" and so on share their minutes."""
    chats = [chatgpt_chat(f"About {topic}", *(f"{topic} {n}" for n in range(turns))) for topic in ("Bread", "Boats")]
    export = put(folder / "conversations.json", chats)
    assert CliRunner().invoke(cli, ["import", str(export), "--home", str(home)]).exit_code == 0
