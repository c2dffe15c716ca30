"""Claude.ai's export: conversations, memories and projects.

The export's manifest is left out on purpose, because the links in it are secrets.
"""

import re
from collections.abc import Iterator
from datetime import datetime

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Skip, mapping, moment, sequence, string
from soul_mcp.importers.sources import File
from soul_mcp.memory.importing import Document, Item
from soul_mcp.store.entries import stable_id

_HOST = "claude"
# A first message has a parent of this form, or none.
_NO_PARENT = "00000000-"
_SHORT_ID = 8


class ClaudeChats(Reader):
    format = "claude"
    has_accounts = True

    @staticmethod
    def recognises(record: Record) -> bool:
        return "chat_messages" in record

    @staticmethod
    def account(record: Record, file: File) -> str:
        return string(mapping(record.get("account")).get("uuid"))

    def read(self, record: Record) -> Iterator[Content]:
        listed = enumerate(map(mapping, sequence(record.get("chat_messages"))))
        messages = {str(message.get("uuid") or position): message for position, message in listed}
        times = {name: moment(message.get("created_at")) for name, message in messages.items()}
        branch = chats.live_branch(_parents(messages), times, string(record.get("current_leaf_message_uuid")))
        if not messages:
            yield chats.EMPTY
        if len(messages) > len(branch):
            yield Skip(chats.EDITED, len(messages) - len(branch))
        chat_id, title = record.get("uuid") or record.get("created_at"), string(record.get("name"))
        chat = chats.Chat(_HOST, str(chat_id or stable_id(title, *branch[:2])), title)
        when = moment(record.get("created_at"))
        for name in branch:
            message, when = messages[name], times[name] or when
            yield chat.turn(message.get("sender"), _text(message), f"{chat_id} {name}", when)
            if message.get("attachments") or message.get("files"):
                yield chats.ATTACHMENTS


def _parents(messages: dict[str, Record]) -> dict[str, str]:
    """Older exports name no parents, and some name one that they leave out. Then the message before is the parent."""
    named = {name: string(message.get("parent_message_uuid")) for name, message in messages.items()}
    is_tree = any(parent in messages for parent in named.values())
    parents, previous = {}, ""
    for name, parent in named.items():
        is_first = "parent_message_uuid" in messages[name] and (not parent or parent.startswith(_NO_PARENT))
        parents[name] = parent if is_tree and (parent in messages or is_first) else previous
        previous = name
    return parents


def _text(message: Record) -> str:
    texts = chats.text_blocks(message.get("content"))
    kinds = [mapping(block).get("type") for block in sequence(message.get("content"))]
    # `text` repeats every block, also thoughts, tool calls and injected prompts. It serves only where there are none.
    if not texts and all(kind in (None, "text") for kind in kinds):
        return string(message.get("text"))
    return "\n\n".join(texts)


class ClaudeMemories(Reader):
    format = "claude-memory"
    has_accounts = True

    @staticmethod
    def recognises(record: Record) -> bool:
        return not record.keys().isdisjoint(("conversations_memory", "project_memories", "memory_files"))

    @staticmethod
    def account(record: Record, file: File) -> str:
        in_name = re.search(r"(?:^|/)memories/([^/]+)\.json$", file.place)
        return string(record.get("account_uuid")) or (in_name[1] if in_name else "")

    def read(self, record: Record) -> Iterator[Content]:
        owner = self.account(record, self.file)[:_SHORT_ID]
        when = moment(record.get("updated_at"))
        yield from _document(f"memory {owner}", "", record.get("conversations_memory"), when)
        for project, text in mapping(record.get("project_memories")).items():
            heading = f"Project {self.names[project]}" if project in self.names else ""
            yield from _document(f"project memory {project[:_SHORT_ID]}", heading, text, when)
        for file in map(mapping, sequence(record.get("memory_files"))):
            name = f"{string(file.get('path'))} {owner}"
            yield from _document(name, "", file.get("content"), moment(file.get("updated_at")))


class ClaudeProjects(Reader):
    format = "claude-project"
    has_accounts = True

    @staticmethod
    def recognises(record: Record) -> bool:
        return "name" in record and ("prompt_template" in record or {"uuid", "docs"} <= record.keys())

    @staticmethod
    def account(record: Record, file: File) -> str:
        return "" if record.get("is_starter_project") else string(mapping(record.get("creator")).get("uuid"))

    def read(self, record: Record) -> Iterator[Content]:
        if record.get("is_starter_project"):
            yield Skip("example projects")
            return
        title = string(record.get("name"))
        project = string(record.get("uuid"))[:_SHORT_ID] or title
        when = moment(record.get("updated_at")) or moment(record.get("created_at"))
        about = "\n\n".join(filter(None, [string(record.get("description")), string(record.get("prompt_template"))]))
        yield from _document(f"project {project}", f"Project {title}", about, when, title)
        for doc in map(mapping, sequence(record.get("docs"))):
            name, written = string(doc.get("filename")), moment(doc.get("created_at")) or when
            yield from _document(f"{name} {project}", name, doc.get("content"), written, title)


def _document(name: str, heading: str, content: object, when: datetime | None, tag: str = "") -> Iterator[Document]:
    if text := string(content):
        item = Item(f"{heading}\n\n{text}".strip(), name, when, (tag,), via=_HOST)
        yield Document(name, text, [item])
