"""One run of the hook, from the host's JSON to ours. A server and a hook that answers alone both use this."""

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path

from soul_mcp import config, limits
from soul_mcp.app import App
from soul_mcp.config import Config, absolute, given
from soul_mcp.context import notification
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.hooks.answer import Answer, answer
from soul_mcp.hooks.event import Event, Kind, typed_words
from soul_mcp.hooks.options import Options
from soul_mcp.hooks.protocols import PROTOCOLS
from soul_mcp.hooks.seen import Seen
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.turns import Speaker
from soul_mcp.search import is_steering
from soul_mcp.store import layout
from soul_mcp.store.author import Author, acting_as
from soul_mcp.store.entries import USER
from soul_mcp.store.state import Document
from soul_mcp.store.withheld import is_turned_off

_SPEAKERS: dict[Kind, Speaker] = {Kind.PROMPT: "User", Kind.ANSWER: "Assistant"}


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
        self._options, self._is_off = options, is_turned_off(options.variables.get("SOUL_RECORD"))
        self._payload = PROTOCOLS[options.host].payload(data, options.variables)
        self._protocol = PROTOCOLS[options.host].sender_of(self._payload)
        self._event = event = self._protocol.read(self._payload)
        self._answer = Answer()
        if event is None:
            return
        if event.kind is Kind.PROMPT:
            event = replace(event, text=typed_words(event.text))
        folder = event.folder or given(options.variables.get("SOUL_WORKDIR")) or "."
        project = given(options.project)
        if project and project.lower() != "none":
            project = str(_path(options, project))
        self._services = app.at(_path(options, folder), project)
        self._seen = Seen(app.config, event)
        event = self._seen.event_in_context()
        self._event = replace(event, is_withheld=self._note_prompt(event))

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
                self._note_shown()
                self._store(self._event)
        except Exception as error:
            return str(error) or type(error).__name__
        return ""

    def _note_prompt(self, event: Event) -> bool:
        """Whether any of a prompt is withheld. This comes first, since a hook that is cut short must not lose that."""
        if event.kind is not Kind.PROMPT or not event.text or self._options.read_only:
            return False
        home = self._services.home
        # If this fails, so does keeping the turn, and that is reported.
        with contextlib.suppress(SoulError):
            kept = home.withheld.keepable(home.project_name, event.conversation, USER, event.text, self._is_off)
            return kept != event.text
        return True

    def _note_shown(self) -> None:
        # If this fails, the notification or an outside edit is only shown again.
        with contextlib.suppress(SoulError):
            if self._answer.notification_id:
                notification.mark_shown(self._services.home, self._answer.notification_id)
            if self._answer.wakes:
                self._services.context.count_as_told(self._answer.observations)

    def _store(self, event: Event) -> None:
        """Keep a turn of the conversation, or a compaction's summary as a molt."""
        if not event.text:
            return
        services, home, key = self._services, self._services.home, event.conversation
        if event.kind is Kind.COMPACTION and home.withheld.may_summarise(home.project_name, key, self._is_off):
            with acting_as(Author(event.host, "The host compacted the conversation.")):
                services.context.write_molt(both_ends(event.text, limits.SUMMARY_CHARS), key)
        elif speaker := _SPEAKERS.get(event.kind):
            services.context.journal.note_that_it_went_on(key)
            if self._options.capture or self._options.record:
                for_good = self._options.capture and not (self._options.plugin and self._began_with_record(event.host))
                with acting_as(Author(event.host)):
                    services.memory.record.add(key, speaker, event.text, None, for_good, event.unattended, self._is_off)

    def _began_with_record(self, host: str) -> bool:
        """The plugins once used --record, and an update must not keep more than the person agreed to then.

        A home that has a record before the plugin's first captured turn is taken to be such a one, from then on.
        """
        home = self._services.home
        choices = Document(home.writer, home.root / ".state" / "plugins.json")
        if not (choice := choices.read_or_empty().get(host)):
            choice = "record" if (home.root / layout.EXPIRING).exists() else "capture"
            choices.write(choices.read_or_empty() | {host: choice})
        return choice != "capture"


def _path(options: Options, path: str) -> Path:
    """A relative path starts at the hook's working directory, which is not a server's."""
    return absolute(path if path.startswith(("~", "${HOME}")) else os.path.join(options.cwd, path))
