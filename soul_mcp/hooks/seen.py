"""What the hooks remember of one conversation: what it was given, and what its later events will not say again.

It is kept in the cache as marks, which are short hashes, and never as text. The first line of a file is for the
conversation's start, and each later line for one event.
"""

import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from soul_mcp.config import Config
from soul_mcp.hooks.event import Event, Kind
from soul_mcp.store import disk
from soul_mcp.store.entries import split_speaker, stable_id

_KEPT_SECONDS = 60 * 24 * 3600
# The host has shortened the conversation, and no wake has been given since.
LOST_WAKE = "lost-wake"
_UNATTENDED = "unattended"
# These marks are counted: the subagents that have started, and the prompts that were their tasks.
_SUBAGENT, _TASK = "subagent:", "task:"
# A task comes at once. If its subagent was cancelled, it never does, and the next prompt is the person's.
_TASK_SECONDS = 20


def marks(things: Iterable[str]) -> set[str]:
    """What stands in the file for each of these ids, paths or lines of text."""
    return {stable_id(thing) for thing in things}


def marks_of_text(text: str) -> set[str]:
    """A mark for each line, so that a passage is recognised in the file that held it."""
    _, words = split_speaker(text)
    return marks(filter(None, (line.strip().casefold() for line in words.splitlines())))


def folder_of(config: Config) -> Path:
    return config.cache / "conversations"


class Seen:
    """Nothing is kept for a conversation without an id. A file that cannot be used only costs a repetition."""

    def __init__(self, config: Config, event: Event) -> None:
        self._event = event
        self._folder = folder_of(config)
        self._file = self._folder / stable_id(f"{config.home} {event.conversation}") if event.conversation else None
        # This file holds the key of the conversation that the window had last.
        self._window = self._folder / stable_id(f"{config.home} {event.host} {event.window or event.folder}")
        self.marks = set(_read(self._file).split())

    def event_in_context(self) -> Event:
        """The event, with what only the earlier events can tell about it."""
        event = replace(self._event, unattended=self._event.unattended or _UNATTENDED in self.marks)
        if event.cleared is not None:
            return replace(event, cleared=_read(self._window))
        return replace(event, text="") if self._is_a_subagents_task() else event

    def note(self, given: set[str], anew: bool) -> None:
        """Note the event, and what it was given. With `anew`, nothing that was given earlier counts any more."""
        event = self._event
        new = given | ({_UNATTENDED} if event.unattended or _UNATTENDED in self.marks else set())
        if event.kind is Kind.SILENT_COMPACTION:
            new.add(LOST_WAKE)
        elif event.task_follows:
            new.add(_SUBAGENT + stable_id(event.stamp))
        elif self._is_a_subagents_task():
            new.add(self._task())
        elif event.may_come_twice and event.kind in (Kind.PROMPT, Kind.ANSWER):
            new |= {f"{_TASK}{number}" for number in self._missing_tasks()}
        if event.kind is Kind.COMPACTION:
            # A host may report a compaction before or after the start that follows it, so that start is kept.
            _write(self._file, _read(self._file).partition("\n")[0], os.O_TRUNC)
        elif anew or event.kind is Kind.SILENT_COMPACTION:
            _write(self._file, " ".join(new), os.O_TRUNC)
            self._remove_old_files()
        elif new - self.marks:
            _write(self._file, "\n" + " ".join(new - self.marks), os.O_APPEND)
        if event.kind is Kind.CLEAR or (event.window and event.kind in (Kind.START, Kind.RESUME)):
            _write(self._window, event.conversation, os.O_TRUNC)
        elif event.cleared is not None:
            _write(self._window, "", os.O_TRUNC)

    def _is_a_subagents_task(self) -> bool:
        if self._event.kind is not Kind.PROMPT or not self._event.may_come_twice:
            return False
        with contextlib.suppress(OSError):
            if self._file and self._missing_tasks() and time.time() - self._file.stat().st_mtime < _TASK_SECONDS:
                return True
        return self._task() in self.marks

    def _missing_tasks(self) -> range:
        """The numbers of the subagents whose task has not come."""
        subagents, tasks = (sum(mark.startswith(start) for mark in self.marks) for start in (_SUBAGENT, _TASK))
        return range(tasks, subagents)

    def _task(self) -> str:
        return _TASK + stable_id(self._event.stamp, self._event.text)

    def _remove_old_files(self) -> None:
        oldest = time.time() - _KEPT_SECONDS
        with contextlib.suppress(OSError):
            for file in list(os.scandir(self._folder)):
                if file.stat().st_mtime < oldest:
                    disk.delete(Path(file))


def _read(file: Path | None) -> str:
    with contextlib.suppress(OSError):
        if file:
            return file.read_text("utf-8", "replace")
    return ""


def _write(file: Path | None, text: str, mode: int) -> None:
    if file:
        with contextlib.suppress(OSError), disk.opened(file, os.O_WRONLY | mode) as descriptor:
            disk.write_all(descriptor, text.encode())
