"""Running an import, and reading what it stored."""

import zipfile

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.importers.service import import_path
from soul_mcp.store import entries


def bring(home, path, project=None, **options):
    with App(Config.load(str(home), str(project or "none"))) as app:
        return import_path(app, path, by_workplace=not project, **options)


def stored(home):
    return [entry for file in sorted(home.glob("**/imports/*/*.md")) for entry in entries.parse(file.read_bytes())]


def live(home):
    replaced = {old for entry in stored(home) for old in entry.replaces}
    return [entry.text for entry in stored(home) if entry.id not in replaced]


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path
