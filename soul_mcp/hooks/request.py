"""One run of the hook, from the host's JSON to ours. A server and a hook that answers alone both use this."""

import json
import os
from dataclasses import replace
from pathlib import Path

from soul_mcp import config
from soul_mcp.app import App, Services
from soul_mcp.config import Config, absolute, given
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks import storing
from soul_mcp.hooks.answer import Answer, answer
from soul_mcp.hooks.event import Event, Kind
from soul_mcp.hooks.options import Options
from soul_mcp.hooks.protocols import PROTOCOLS
from soul_mcp.hooks.seen import Seen
from soul_mcp.hooks.spoken import typed_words
from soul_mcp.search import is_steering
from soul_mcp.store import layout
from soul_mcp.store.state import Document


def config_of(options: Options) -> Config:
    """The hook's settings. A hook calls no language model, and takes its project from the event."""
    chosen_model = given(options.embedding_model)
    multilingual = given(options.multilingual_model) or config.DEFAULT_MULTILINGUAL_MODEL
    return Config(
        home=_path(options, given(options.home) or config.DEFAULT_HOME),
        cache=_path(options, options.cache) if given(options.cache) else config.cache_folder(),
        project="none",
        cwd=Path(options.cwd),
        allow=tuple(_path(options, folder) for folder in options.allow if given(folder)),
        read_only=options.read_only,
        embedding_model=config.embedding_model(chosen_model or config.DEFAULT_EMBEDDING_MODEL),
        multilingual_model=None if chosen_model else config.embedding_model(multilingual),
    )


def can_answer(server: Config, options: Options) -> bool:
    """Whether a server with these settings would answer just as the hook itself would."""
    hook = config_of(options)
    settings = ("home", "allow", "read_only", "embedding_model", "multilingual_model")
    return all(getattr(server, name) == getattr(hook, name) for name in settings)


class Request:
    """`reply` only reads. `finish` writes, and is called once the host has the reply."""

    def __init__(self, app: App, options: Options, data: bytes) -> None:
        if options.host not in PROTOCOLS:
            raise InvalidArgument(f"--host {options.host} is unknown. Use one of: {', '.join(PROTOCOLS)}.")
        self._options = options
        self._payload = PROTOCOLS[options.host].payload(data, options.variables)
        self._protocol = PROTOCOLS[options.host].sender_of(self._payload)
        self._event = event = self._protocol.read(self._payload)
        self._answer = Answer()
        if event is None:
            return
        if event.kind is Kind.PROMPT:
            event = replace(event, text=typed_words(event.text))
        folder = event.folder or given(options.variables.get("SOUL_WORKDIR")) or "."
        self._services = app.at(_path(options, folder), _project(options))
        self._seen = Seen(app.config, event)
        event = self._seen.event_in_context()
        self._event = replace(event, is_withheld=storing.note_prompt(self._services, event, options))

    @property
    def has_searched(self) -> bool:
        """Whether the reply needed the index and the model."""
        return bool(self._event and self._event.kind is Kind.PROMPT and not is_steering(self._event.text))

    def reply(self) -> str:
        """The line to print, which may be empty."""
        if self._event:
            self._answer = answer(self._services, self._event, self._seen.marks)
        reply = self._protocol.reply(self._payload, self._answer.text)
        return json.dumps(reply) if reply else ""

    def finish(self) -> str:
        """What went wrong, or an empty text."""
        try:
            if self._event:
                self._seen.note(self._answer.gives, anew=self._answer.wakes)
                storing.note_shown(self._services, self._answer)
                if self._options.plugin and self._event.text and _plugin_began_with_record(self._services, self._event):
                    self._options.capture, self._options.record = False, True
                storing.store(self._services, self._event, self._options)
        except Exception as error:
            return str(error) or type(error).__name__
        return ""


def _plugin_began_with_record(services: Services, event: Event) -> bool:
    """The plugins once used --record, and an update must not keep more than the person agreed to then.

    A home that has a record before the plugin's first captured turn is taken to be such a one, from then on.
    """
    home = services.home
    choices = Document(home.writer, home.root / ".state" / "plugins.json")
    if not (choice := choices.read_or_empty().get(event.host)):
        choice = "record" if (home.root / layout.EXPIRING).exists() else "capture"
        choices.write(choices.read_or_empty() | {event.host: choice})
    return choice != "capture"


def _project(options: Options) -> str | None:
    project = given(options.project)
    return project if project is None or project.lower() == "none" else str(_path(options, project))


def _path(options: Options, path: str) -> Path:
    """A relative path starts at the hook's working directory, which is not a server's."""
    return absolute(path if path.startswith(("~", "${HOME}")) else os.path.join(options.cwd, path))
