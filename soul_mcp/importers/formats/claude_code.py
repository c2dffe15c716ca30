"""Claude Code's transcripts. Each file is one conversation, and each record one row of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Skip, Workplace, mapping, moment, sequence, string
from soul_mcp.importers.sources import File

# The rows that name a conversation, and their fields. The person's own name for it comes first.
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}


@dataclass(eq=False)
class _Turn:
    role: str
    text: str
    key: str
    timestamp: object


class ClaudeCode(Reader):
    """A prompt that was typed while the agent worked can stand in three rows: queued, attached, and as a message."""

    format = "claude-code"

    def __init__(self, file: File, names: dict[str, str]) -> None:
        super().__init__(file, names)
        self._session = ""
        self._titles: dict[str, str] = {}
        # Used as a set that keeps its order.
        self._turns: dict[_Turn, None] = {}
        # The turns that a later row may repeat.
        self._queued: list[_Turn] = []
        self._unanswered: list[_Turn] = []
        # For each row, the last message up to it; and for each message, the prompt that followed it.
        self._last_message: dict[str, str] = {}
        self._prompt_after: dict[str, _Turn] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        is_message = record.get("type") in ("user", "assistant") and "message" in record
        is_other_row = "type" in record and not record.keys().isdisjoint(("sessionId", "leafUuid", "messageId"))
        return is_message or is_other_row or record.get("type") in ("queue-operation", "attachment")

    def read(self, record: Record) -> Iterator[Content]:
        kind, attachment = string(record.get("type")), mapping(record.get("attachment"))
        self._session = self._session or string(record.get("sessionId"))
        # Later rows follow the agent into other folders.
        if not self.workplace and (folder := string(record.get("cwd"))):
            self.workplace = Workplace(folder)
        if kind in _TITLES:
            self._titles[kind] = string(record.get(_TITLES[kind]))
        parent = string(record.get("parentUuid") or record.get("logicalParentUuid"))
        follows = self._last_message.get(parent, parent)
        is_message = kind in ("user", "assistant") and not record.get("isMeta")
        if uuid := string(record.get("uuid")):
            self._last_message[uuid] = uuid if is_message else follows
        if kind == "assistant" and not parent and not record.get("isSidechain"):
            # These rows are not linked, so a prompt without a parent need not be a new beginning.
            self._prompt_after.pop("", None)
        if record.get("isMeta") or record.get("isApiErrorMessage") or attachment.get("isMeta"):
            yield chats.BOOKKEEPING
        elif record.get("isSidechain"):
            yield chats.SUBAGENTS
        elif record.get("isCompactSummary"):
            yield Skip("compaction summaries")
        elif kind in ("user", "assistant"):
            yield from self._message(kind, record, follows)
        elif kind == "queue-operation" and record.get("operation") == "enqueue":
            yield from self._enqueue(record)
        elif attachment.get("type") == "queued_command" and attachment.get("commandMode") in (None, "prompt"):
            yield from self._attach(record, attachment.get("prompt"))
        else:
            if record.get("operation") == "popAll":
                # The person took the waiting prompts back, to edit them.
                self._drop(list(self._queued))
            yield chats.BOOKKEEPING

    def finish(self) -> Iterator[Content]:
        title = next(filter(None, map(self._titles.get, _TITLES)), "")
        folder_name = chats.last_part(self.workplace.folder) if self.workplace else ""
        chat = chats.Chat(self.format, self._session or self.file.stem, title, folder_name)
        for turn in self._turns:
            yield chat.turn(turn.role, turn.text, turn.key, moment(turn.timestamp))

    def _message(self, role: str, row: Record, follows: str) -> Iterator[Skip]:
        content = mapping(row.get("message")).get("content")
        has_result = any(mapping(block).get("type") == "tool_result" for block in sequence(content))
        if role == "assistant":
            self._unanswered.clear()
        if has_result or not chats.text_blocks(content):
            yield chats.TOOL_CALLS
        elif not (text := chats.spoken(role, chats.text_blocks(content))):
            yield chats.NOT_TYPED
        elif role == "assistant":
            self._add(role, text, row)
        else:
            # Prompts that waited together are sent as one message.
            waiting = [*self._queued, *(turn for turn in self._unanswered if turn.key.startswith("queued"))]
            self._drop([turn for turn in waiting if f"\n{turn.text}\n" in f"\n{text}\n"])
            yield from self._rewind_to(follows, row)
            self._unanswered.append(self._add(role, text, row))
            if "parentUuid" in row:
                self._prompt_after[follows] = self._unanswered[-1]

    def _rewind_to(self, message: str, row: Record) -> Iterator[Skip]:
        """If a second prompt follows the same message, the person took back the first and all that came after it."""
        earlier = self._prompt_after.get(message)
        if earlier and earlier in self._turns and earlier.key != _key(row, "") and "parentUuid" in row:
            turns = list(self._turns)
            taken_back = turns[turns.index(earlier) :]
            self._drop(taken_back)
            yield Skip(chats.EDITED, len(taken_back))

    def _enqueue(self, row: Record) -> Iterator[Skip]:
        if text := _typed(row.get("content")):
            self._queued.append(self._add("user", text, row, "queued "))
        else:
            yield chats.NOT_TYPED

    def _attach(self, row: Record, prompt: object) -> Iterator[Skip]:
        if not (text := _typed(prompt)):
            yield chats.NOT_TYPED
        elif queued := [turn for turn in self._queued if turn.text == text]:
            self._queued.remove(queued[0])
            self._unanswered.append(queued[0])
            # A resumed conversation repeats this row, and not the queue's.
            queued[0].key = _key(row, "queued ")
        elif not any(turn.text == text for turn in self._unanswered):
            self._unanswered.append(self._add("user", text, row, "queued "))

    def _add(self, role: str, text: str, row: Record, key_prefix: str = "") -> _Turn:
        turn = _Turn(role, text, _key(row, key_prefix), row.get("timestamp"))
        self._turns[turn] = None
        return turn

    def _drop(self, turns: list[_Turn]) -> None:
        for turn in turns:
            self._turns.pop(turn, None)
            if turn in self._queued:
                self._queued.remove(turn)


def _key(row: Record, prefix: str) -> str:
    # A resumed conversation repeats earlier rows under their own uuid, so the session is no part of the key.
    return f"{prefix}{row.get('uuid')} {row.get('timestamp')}"


def _typed(content: object) -> str:
    """The words of a queued prompt."""
    return chats.spoken("user", chats.text_blocks(content))
