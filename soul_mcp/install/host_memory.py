"""The offer to import what a host's agent has already noted in its own memory."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import SoulError
from soul_mcp.importers.service import NothingToImport, import_path
from soul_mcp.install.choices import Remembered
from soul_mcp.install.hosts import Host
from soul_mcp.store.author import COMMAND_LINE, Author, acting_as
from soul_mcp.wording import counted

_INDEX_SECONDS = 10.0

# Puts a question to the person. None if no answer comes.
Ask = Callable[[str], bool | None]


def offer(host: Host, scope: str, home: Path, wanted: bool | None, ask: Ask | None, dry_run: bool) -> list[str]:
    """Import it if that is `wanted`, or if the person agrees. Gives what they should be told."""
    file = host.servers_file(scope)
    remembered = Remembered.read(file)
    places = [place for name in host.memory_places if (place := host.settings_folder() / name).exists()]
    notes: list[str] = []
    if places and (remembered.offer_import if wanted is None else wanted):
        with App(Config.load(str(home), "none")) as app, acting_as(Author(COMMAND_LINE)):
            count, notes = _import(app, places, dry_run=True)
            found = f"{host.title} keeps {counted(count, 'memory', 'memories')} of its own that {home} lacks."
            if count and ask and wanted is None and not dry_run:
                wanted = ask(f"{found} Import them as facts, each into its project?")
            if wanted and not dry_run:
                count, notes = _import(app, places, dry_run=False)
                notes.append(f"Imported {counted(count, 'memory', 'memories')}. {host.title}'s files stay as they are.")
                # Whatever is left to index, the server does.
                with contextlib.suppress(SoulError):
                    app.search.catch_up(_INDEX_SECONDS)
            elif count and wanted is not False:
                notes.append(f"{found} --import brings them in as facts.")
    if wanted is not None and not dry_run:
        replace(remembered, offer_import=wanted).save(file)
    return notes


def _import(app: App, places: list[Path], dry_run: bool) -> tuple[int, list[str]]:
    """How many are new, and what could not be read. The host is set up by now, so no fault here is raised."""
    count, faults = 0, []
    for place in places:
        try:
            report = import_path(app, place, only_agent_memory=True, dry_run=dry_run)
        except NothingToImport:
            continue
        except SoulError as error:
            faults.append(str(error))
        else:
            count += report.imported
            faults += [*map(str, report.errors), *report.notices]
    return count, faults
