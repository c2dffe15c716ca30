"""Gemini CLI's transcripts: a row for each message, or in older versions one document that lists them."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Skip, Workplace, mapping, moment, sequence, string
from soul_mcp.importers.sources import File

_ROLES = {"user": "user", "gemini": "assistant"}
_MESSAGE_TYPES = (*_ROLES, "info", "warning", "error")
_SUMMARY = "<state_snapshot>"


class Gemini(Reader):
    """A message is written again whenever it grows, and the person can rewind to before it."""

    format = "gemini"

    def __init__(self, file: File, names: dict[str, str]) -> None:
        super().__init__(file, names)
        self._about: Record = {}
        self._messages: dict[str, Record] = {}

    @staticmethod
    def recognises(record: Record) -> bool:
        is_message = record.get("type") in _MESSAGE_TYPES and {"id", "timestamp", "content"} <= record.keys()
        return is_message or not record.keys().isdisjoint(("projectHash", "$set", "$patch", "$rewindTo"))

    def read(self, record: Record) -> Iterator[Content]:
        if "$rewindTo" in record:
            ids = list(self._messages)
            target = string(record["$rewindTo"])
            for message_id in ids[ids.index(target) :] if target in ids else ():
                del self._messages[message_id]
                yield Skip(chats.EDITED)
        elif "$patch" in record:
            yield from self._patch(mapping(record["$patch"]))
        elif "id" in record:
            self._messages[str(record["id"])] = record
        else:
            about = mapping(record.get("$set")) or record
            self._about |= about
            # After a compression this list has only a summary, so it adds to the messages and removes none.
            for message in map(mapping, sequence(about.get("messages"))):
                self._messages.setdefault(str(message.get("id")), message)
            yield chats.BOOKKEEPING

    def _patch(self, patch: Record) -> Iterator[Skip]:
        for update in map(mapping, [patch, *sequence(patch.get("updates"))]):
            if "content" in update and (message := self._messages.get(string(update.get("id")))):
                message["content"] = update["content"]
        removed = self._messages.keys() & set(map(string, sequence(patch.get("removeIds"))))
        ids = list(self._messages) if removed else []
        summaries = [place for place, key in enumerate(ids) if _said(self._messages[key]).startswith(_SUMMARY)]
        if summaries and not removed.isdisjoint(ids[: summaries[-1]]):
            # A compression takes messages only out of the model's sight. After its summary it writes a stock
            # answer, and copies of the latest messages.
            said, written = {_said(self._messages[key]) for key in removed}, ids[summaries[-1] + 1 :]
            removed = {*written[:1], *(key for key in written if _said(self._messages[key]) in said)} - removed
        for key in removed:
            # On a resume, the host drops each prompt that a hook's text was put in front of. The person did not.
            if not "".join(_texts(self._messages[key])).startswith("<hook_context>"):
                del self._messages[key]
                yield Skip(chats.EDITED)

    def finish(self) -> Iterator[Content]:
        folder = self._folder()
        self.workplace = Workplace(folder) if folder else None
        session = string(self._about.get("sessionId")) or self.file.stem
        chat = chats.Chat(self.format, session, string(self._about.get("summary")), chats.last_part(folder))
        for message_id, message in self._messages.items():
            role = _ROLES.get(string(message.get("type")))
            if self._about.get("kind") == "subagent":
                yield chats.SUBAGENTS
            elif not role or not _texts(message):
                yield chats.TOOL_CALLS
            elif (text := _said(message)) and not text.startswith(_SUMMARY):
                yield chat.turn(role, text, message_id, moment(message.get("timestamp")))
            else:
                yield chats.NOT_TYPED

    def _folder(self) -> str:
        """A transcript lies in tmp/NAME/chats/, and names its folder only by a hash."""
        if root := self.file.read_near("../.project_root").strip():
            return root
        listed: Record = {}
        with contextlib.suppress(ValueError, RecursionError):
            listed = mapping(json.loads(self.file.read_near("../../../projects.json")))
        name = re.search(r"(?:^|/)tmp/([^/]+)/chats/[^/]+$", self.file.place)
        for folder, short_name in mapping(listed.get("projects", listed)).items():
            has_hash = hashlib.sha256(folder.encode(errors="replace")).hexdigest() == self._about.get("projectHash")
            if has_hash or (name and short_name == name[1]):
                return folder
        return name[1] if name else ""


def _said(message: Record) -> str:
    return chats.spoken(message.get("type"), _texts(message))


def _texts(message: Record) -> list[str]:
    # `displayContent` is what was typed, before the files that it mentions were put in.
    content = message.get("displayContent") or message.get("content")
    parts = [mapping(part) for part in sequence(content) or [content]]
    if any("functionResponse" in part for part in parts):
        return []
    texts = [string(content), *(string(part.get("text")) for part in parts if not part.get("thought"))]
    return [text for text in texts if text]
