"""Cursor's agent transcripts. Rows have no id and no time, but the person's messages may carry a time in their text."""

import re
from collections.abc import Iterator
from datetime import datetime

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Workplace, folder_of_slug, mapping, moment
from soul_mcp.importers.sources import File
from soul_mcp.store.entries import stable_id


class Cursor(Reader):
    format = "cursor"

    def __init__(self, file: File, names: dict[str, str]) -> None:
        super().__init__(file, names)
        slug = re.search(r"(?:^|/)([^/]+)/agent-transcripts/", file.place)
        folder = folder_of_slug(slug[1]) if slug else ""
        self.workplace = Workplace(folder) if folder else None
        self._chat = chats.Chat(self.format, file.stem, "", chats.last_part(folder))
        self._when: datetime | None = None
        self._key = ""

    @staticmethod
    def recognises(record: Record) -> bool:
        is_message = record.get("role") in ("user", "assistant") and isinstance(record.get("message"), dict)
        return is_message or record.get("type") == "turn_ended"

    def read(self, record: Record) -> Iterator[Content]:
        role, texts = record.get("role"), chats.text_blocks(mapping(record.get("message")).get("content"))
        if not role:
            yield chats.BOOKKEEPING
            return
        # A message is known by all that was said up to it, which stays the same as the file grows.
        self._key = stable_id(self._key, *texts)
        if role == "user" and (stamp := re.search(r"<timestamp>([^<]{1,100})</timestamp>", "\n".join(texts))):
            self._when = moment(stamp[1].replace("(", "")) or self._when
        if "/subagents/" in self.file.place:
            yield chats.SUBAGENTS
        # Cursor writes this word in place of the model's thoughts.
        elif text := chats.spoken(role, texts).removesuffix("[REDACTED]").strip():
            yield self._chat.turn(role, text, self._key, self._when)
        else:
            yield chats.NOT_TYPED if role == "user" else chats.TOOL_CALLS
