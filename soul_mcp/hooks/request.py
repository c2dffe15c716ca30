"""One run of the hook, from the host's JSON to ours. A server and a hook that answers alone both use this."""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from soul_mcp import config
from soul_mcp.app import App
from soul_mcp.config import Config, absolute, given
from soul_mcp.exceptions import InvalidArgument
from soul_mcp.hooks import storing
from soul_mcp.hooks.answer import Answer, answer
from soul_mcp.hooks.event import Kind, Payload
from soul_mcp.hooks.options import Options
from soul_mcp.hooks.protocols import PROTOCOLS
from soul_mcp.hooks.seen import Seen
from soul_mcp.hooks.spoken import typed_words
from soul_mcp.search import is_steering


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
        self._protocol = PROTOCOLS[options.host]
        self._payload = Payload(_json_object(data), options.variables)
        self._event = self._protocol.read(self._payload)
        self._answer = Answer()
        if self._event is None:
            return
        if self._event.kind is Kind.PROMPT:
            self._event = replace(self._event, text=typed_words(self._event.text))
        folder = self._event.folder or given(options.variables.get("SOUL_WORKDIR")) or "."
        self._services = app.at(_path(options, folder), _project(options))
        self._seen = Seen(app.config, self._event.conversation)

    @property
    def has_searched(self) -> bool:
        """Whether the reply needed the index and the model."""
        return bool(self._event and self._event.kind is Kind.PROMPT and not is_steering(self._event.text))

    def reply(self) -> str:
        """The line to print, which may be empty."""
        if self._event:
            self._answer = answer(self._services, self._event, self._seen.read())
        reply = self._protocol.reply(self._payload, self._answer.text)
        return json.dumps(reply) if reply else ""

    def finish(self) -> str:
        """What went wrong, or an empty text."""
        try:
            if self._event:
                storing.note_seen(self._services, self._event, self._answer, self._seen)
                storing.store(self._services, self._event, self._options)
        except Exception as error:
            return str(error) or type(error).__name__
        return ""


def _json_object(data: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(data), dict):
            return fields
    raise InvalidArgument("Standard input is not a host's event. Send one JSON object.")


def _project(options: Options) -> str | None:
    project = given(options.project)
    return project if project is None or project.lower() == "none" else str(_path(options, project))


def _path(options: Options, path: str) -> Path:
    """A relative path starts at the hook's working directory, which is not a server's."""
    return absolute(path if path.startswith(("~", "${HOME}")) else os.path.join(options.cwd, path))
