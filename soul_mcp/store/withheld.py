"""What was said and is never kept: private text, prompts that are off the record, their answers, and pauses.

The state lies in .state/ and holds times and hashes of conversations' keys, never text.
"""

import contextlib
import re
import time
from datetime import datetime
from typing import TYPE_CHECKING

from soul_mcp.exceptions import SoulMemoryError
from soul_mcp.store import layout, privacy
from soul_mcp.store.entries import ASSISTANT, USER, stable_id
from soul_mcp.store.state import Document, Json

if TYPE_CHECKING:
    from soul_mcp.store.writer import Writer

# For each project, or "" for the whole home, the start and end of each pause. The end is None while it lasts.
Pauses = dict[str, list[tuple[float, float | None]]]

_PRIVATE_TAG = re.compile(r"(?i)<\s*(/?)\s*private(?:\s[^<>]*)?>")
_OFF_THE_RECORD = re.compile(r"(?i)(?<![^\W_])off[\s_\u2010-\u2015-]+(?:the[\s_\u2010-\u2015-]+)?record(?![^\W_])")


def is_turned_off(soul_record: str | None) -> bool:
    """Whether this value of SOUL_RECORD says that nothing is to be kept."""
    return (soul_record or "").strip(" \t\"'").lower() in ("off", "0", "false", "no")


def without_private(text: str) -> str:
    """The text without what stands between <private> and </private>. A tag that is never closed hides the rest."""
    kept, depth, start = [], 0, 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            kept += [] if depth else [text[start : tag.start()]]
            depth += 1
        elif depth:
            depth, start = depth - 1, tag.end()
    return "".join([*kept, "" if depth else text[start:]]).strip() if kept else text


class Exchange:
    """Follows the turns of one conversation, to tell which answers belong to a prompt that was withheld.

    `state` can be stored between two turns.
    """

    def __init__(self, state: Json) -> None:
        self.state = state

    def keepable(self, speaker: str, text: str, is_silenced: bool) -> str:
        """What may be kept of the next turn, which may be nothing. `is_silenced` is for a pause, or SOUL_RECORD."""
        is_off = is_silenced or (speaker == USER and bool(_OFF_THE_RECORD.search(text)))
        kept = "" if is_off else without_private(text)
        if speaker == USER and kept != text:
            self.state["prompt"] = "waiting"
        elif speaker == USER and self.state.get("prompt") == "answered":
            # A prompt that is typed before the answer comes does not end the matter, as one answer may cover both.
            self.state["prompt"] = "over"
        elif speaker == ASSISTANT and self.state.get("prompt") in ("waiting", "answered"):
            self.state["prompt"], kept = "answered", ""
        if is_silenced:
            self.state["silenced"] = True
        return kept


class Withheld:
    """The pauses of a home on this machine, and the conversations in which something was withheld."""

    def __init__(self, writer: "Writer") -> None:
        self._writer = writer
        self._pauses = Document(writer, writer.root / ".state" / "pauses.json")

    def pause(self, project: str = "") -> None:
        """Keep no turns of this project, or for "" of any, until `resume`."""
        pauses = self.pauses()
        if project not in self.paused():
            self._pauses.update(lambda stored: stored | {project: [*pauses.get(project, []), (time.time(), None)]})

    def resume(self, project: str = "") -> None:
        """End this project's pause, or for "" that of the home. Any other pause goes on."""
        ended = [(start, end or time.time()) for start, end in self.pauses().get(project, [])]
        if project in self.paused():
            self._pauses.update(lambda stored: stored | {project: ended})

    def paused(self) -> dict[str, datetime]:
        """The projects that are paused now, each with the time since when. "" stands for the whole home."""
        lasting = {project: start for project, periods in self.pauses().items() for start, end in periods if not end}
        return {project: datetime.fromtimestamp(start).astimezone() for project, start in lasting.items()}

    def pauses(self) -> Pauses:
        """This raises if their file is damaged, so that nothing is kept by mistake."""
        with contextlib.suppress(TypeError, ValueError):
            stored = self._pauses.read().items()
            return {name: [(float(start), end and float(end)) for start, end in periods] for name, periods in stored}
        raise SoulMemoryError(f"{self._pauses.path} is damaged, so no turn is kept. Delete it to end every pause.")

    def keepable(self, project: str, conversation: str, speaker: str, text: str, is_off: bool = False) -> str:
        """What may be kept of a turn that is said now. Asking twice about one turn gives the same answer."""
        document = self._of(conversation)
        before = document.read()
        exchange = Exchange(dict(before))
        kept = exchange.keepable(speaker, text, is_off or is_within(self.pauses(), project, time.time()))
        if exchange.state != before:
            document.write(exchange.state)
        return kept

    def may_summarise(self, project: str, conversation: str, is_off: bool = False) -> bool:
        """Whether the host's summary of a conversation may be kept. It can tell of anything said there."""
        if privacy.is_private(self._writer.root, layout.memory_path(project)):
            return False
        return not (is_off or is_within(self.pauses(), project, time.time()) or self._of(conversation).path.exists())

    def was_silenced(self, conversation: str) -> bool:
        """Whether any of its turns came during a pause or under SOUL_RECORD=off. Its transcript does not show which."""
        return bool(conversation and self._of(conversation).read().get("silenced"))

    def _of(self, conversation: str) -> Document:
        return Document(self._writer, self._writer.root / ".state" / "withheld" / f"{stable_id(conversation)}.json")


def is_within(pauses: Pauses, project: str, moment: float) -> bool:
    """Whether the home or the project was paused at that moment."""
    periods = (*pauses.get("", ()), *pauses.get(project, ()))
    return any(start <= moment and (not end or moment < end) for start, end in periods)
