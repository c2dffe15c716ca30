"""Running the page, and visiting it."""

import contextlib
import html
import http.client
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import urlencode, urlsplit

from soul_mcp.store import entries

from support.harness import PATIENCE, put

PAGES = ("memory", "forgotten", "context", "edit?file=pad", "voice", "journal", "history")
HOSTILE = '</textarea><script>document.title="ran"</script><img src="/pixel.png"> ![x](/pixel.png) "quoted" {{ 7*7 }}'


@dataclass
class Reply:
    status: int
    headers: object
    text: str

    def field(self, name):
        return html.unescape(re.search(f'name="{name}" value="([^"]*)"', self.text)[1])

    def draft(self):
        return html.unescape(re.search(r'<textarea id="editor".*?>\n(.*?)</textarea>', self.text, re.S)[1])

    def ids(self):
        return re.findall(r'<article class="memory[^"]*" id="m-([^"]+)"', self.text)

    def older(self):
        link = re.search(r'href="([^"]+)" rel="next"', self.text)
        return link and html.unescape(link[1])


class Site:
    def __init__(self, link):
        self.link = link
        _, self.host, self.root, *_ = urlsplit(link)
        self.base = self.send("GET", self.root).headers["location"].removesuffix("memory")

    def send(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=PATIENCE)) as connection:
            connection.request(method, path if path[0] == "/" else self.base + path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path):
        reply = self.send("GET", path)
        assert reply.status == 200, reply.text
        return reply

    def post(self, page, /, **fields):
        body = urlencode({name: value.replace("\n", "\r\n") for name, value in fields.items()})
        reply = self.send("POST", page, body, Origin=f"http://{self.host}")
        return self.get(reply.headers["location"]) if reply.status == 303 else reply


def ui(home, *args):
    return [sys.executable, "-m", "soul_mcp", "ui", "--home", str(home), *map(str, args)]


@contextlib.contextmanager
def opened(home, *args):
    with subprocess.Popen(ui(home, *args), stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield Site(process.stdout.readline().strip())
        finally:
            process.kill()


def fill(home, *texts):
    """Entries e0, e1 and so on, an hour apart, the last the newest."""
    start = datetime.now() - timedelta(hours=len(texts))
    made = [entries.Entry(f"e{at}", text, start + timedelta(hours=at)) for at, text in enumerate(texts)]
    put(home / "MEMORY.md", b"\n".join(map(entries.render, made)))


def stored(home):
    return entries.parse((home / "MEMORY.md").read_bytes())
