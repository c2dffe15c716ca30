"""Codex's transcripts. Only its events tell what was really said; the other rows mix in injected text."""

from collections.abc import Iterator

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Workplace, mapping, moment, string
from soul_mcp.importers.sources import File

_ROW_TYPES = ("session_meta", "event_msg", "response_item", "turn_context", "compacted")
# The names in current files, and in those of early 2026.
_ROLES = {"UserMessage": "user", "AgentMessage": "assistant", "user_message": "user", "agent_message": "assistant"}


class Codex(Reader):
    format = "codex"

    def __init__(self, file: File, names: dict[str, str]) -> None:
        super().__init__(file, names)
        self._chat = chats.Chat(self.format, file.stem)
        self._has_started = self._is_subagent = False
        self._last_event = ("", "", "")

    @staticmethod
    def recognises(record: Record) -> bool:
        return "payload" in record and (record.get("type") in _ROW_TYPES or {"timestamp", "ordinal"} <= record.keys())

    def read(self, record: Record) -> Iterator[Content]:
        payload = mapping(record.get("payload"))
        if record.get("type") == "session_meta" and not self._has_started:
            self._start(payload)
        message = mapping(payload.get("item")) if payload.get("type") == "item_completed" else payload
        kind = string(message.get("type"))
        if record.get("type") != "event_msg" or kind not in _ROLES:
            yield chats.BOOKKEEPING
            return
        role = _ROLES[kind]
        text = chats.spoken(role, chats.text_blocks(message.get("content") or message.get("message")))
        last_kind, *last_said = self._last_event
        self._last_event = (kind, role, text)
        if self._is_subagent:
            yield chats.SUBAGENTS
        elif not text:
            yield chats.NOT_TYPED
        elif kind != last_kind and [role, text] == last_said:
            # Some versions write a message under both of its names.
            yield chats.BOOKKEEPING
        else:
            yield self._chat.turn(role, text, str(record.get("timestamp")), moment(record.get("timestamp")))

    def _start(self, meta: Record) -> None:
        self._has_started, self._is_subagent = True, "subagent" in mapping(meta.get("source"))
        folder = string(meta.get("cwd"))
        if folder:
            self.workplace = Workplace(folder, string(mapping(meta.get("git")).get("repository_url")))
        self._chat = chats.Chat(self.format, string(meta.get("id")) or self.file.stem, "", chats.last_part(folder))
