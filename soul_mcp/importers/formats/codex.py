"""Codex's transcripts. Its events tell what was really said.

The model's own items repeat that among injected text, so they serve only where there are no events.
"""

import re
from collections.abc import Iterator

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Workplace, mapping, moment, sequence, string
from soul_mcp.importers.sources import File

_ROW_TYPES = ("session_meta", "event_msg", "response_item", "turn_context", "compacted")
# The names in current files, and in those of early 2026.
_ROLES = {"UserMessage": "user", "AgentMessage": "assistant", "user_message": "user", "agent_message": "assistant"}
_TEXT_BLOCKS = ("input_text", "output_text")
# Whatever Codex adds in the person's name is a block of its own, wrapped in one tag.
_INJECTED = re.compile(r"<([\w-]+)[^<>]*>.*</\1>", re.DOTALL)


class Codex(Reader):
    format = "codex"

    def __init__(self, file: File, names: dict[str, str]) -> None:
        super().__init__(file, names)
        self._chat = chats.Chat(self.format, file.stem)
        self._has_started = self._is_subagent = False
        self._last_event = ("", "", "")
        # The turns that only the model's items have shown, as no event has come yet.
        self._items: list[tuple[str, str, object]] = []

    @staticmethod
    def recognises(record: Record) -> bool:
        is_row = record.get("type") in _ROW_TYPES or {"timestamp", "ordinal"} <= record.keys()
        # The first versions wrote the model's items bare.
        return ("payload" in record and is_row) or (record.get("type") == "message" and bool(_item_texts(record)))

    def read(self, record: Record) -> Iterator[Content]:
        payload = mapping(record.get("payload", record))
        if record.get("type") == "session_meta" and not self._has_started:
            self._start(payload)
        message = mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload
        kind = string(message.get("type"))
        if kind == "message" and message.get("role") in ("user", "assistant") and not any(self._last_event):
            role = message["role"]
            texts = [text for text in _item_texts(message) if role != "user" or not _INJECTED.fullmatch(text)]
            self._items.append((role, chats.spoken(role, texts), record.get("timestamp")))
            return
        if record.get("type") != "event_msg" or kind not in _ROLES:
            yield chats.BOOKKEEPING
            return
        role = _ROLES[kind]
        text = chats.spoken(role, chats.text_blocks(message.get("content") or message.get("message")))
        # The items of this very exchange are left to its events. Earlier ones are from before a resume.
        while self._items and (self._items[-1][0] == role == "user" or self._items[-1][:2] == (role, text)):
            self._items.pop()
        yield from self.finish()
        last_kind, *last_said = self._last_event
        self._last_event = (kind, role, text)
        if kind != last_kind and [role, text] == last_said:
            # Some versions write a message under both of its names.
            yield chats.BOOKKEEPING
        else:
            yield self._turn(role, text, record.get("timestamp"))

    def finish(self) -> Iterator[Content]:
        items, self._items = self._items, []
        return (self._turn(*item) for item in items)

    def _turn(self, role: str, text: str, timestamp: object) -> Content:
        if self._is_subagent or not text:
            return chats.SUBAGENTS if self._is_subagent else chats.NOT_TYPED
        return self._chat.turn(role, text, str(timestamp or self._chat.key), moment(timestamp))

    def _start(self, meta: Record) -> None:
        self._has_started, self._is_subagent = True, "subagent" in mapping(meta.get("source"))
        folder = string(meta.get("cwd"))
        if folder:
            self.workplace = Workplace(folder, string(mapping(meta.get("git")).get("repository_url")))
        self._chat = chats.Chat(self.format, string(meta.get("id")) or self.file.stem, "", chats.last_part(folder))


def _item_texts(item: Record) -> list[str]:
    blocks = map(mapping, sequence(item.get("content")))
    return [string(block.get("text")) for block in blocks if block.get("type") in _TEXT_BLOCKS]
