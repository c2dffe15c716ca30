"""ChatGPT's export. Each record is a conversation, whose messages form a tree."""

import re
from collections.abc import Iterator

from soul_mcp.importers import chats
from soul_mcp.importers.base import Content, Reader, Record, Skip, mapping, moment, sequence, string
from soul_mcp.store.entries import stable_id

_CITATION = re.compile("\ue200\\w*cite\ue202[^\ue200\ue201]*\ue201")


class ChatGpt(Reader):
    format = "chatgpt"

    @staticmethod
    def recognises(record: Record) -> bool:
        has_tree = "mapping" in record and ("title" in record or isinstance(record["mapping"], dict))
        return has_tree or "current_node" in record

    def read(self, record: Record) -> Iterator[Content]:
        if record.get("is_do_not_remember"):
            yield Skip("conversations marked do-not-remember")
            return
        nodes = {name: mapping(node) for name, node in mapping(record.get("mapping")).items()}
        messages = {name: message for name, node in nodes.items() if (message := mapping(node.get("message")))}
        times = {name: moment(message.get("create_time")) for name, message in messages.items()}
        parents = {name: string(node.get("parent")) for name, node in nodes.items()}
        branch = chats.live_branch(parents, times, string(record.get("current_node")))
        branch = [name for name in branch if name in messages]
        if not messages:
            yield chats.EMPTY
        if len(messages) > len(branch):
            yield Skip(chats.EDITED, len(messages) - len(branch))
        chat_id = record.get("conversation_id") or record.get("id") or record.get("create_time")
        chat = chats.Chat(self.format, str(chat_id or stable_id(*branch[:2])), string(record.get("title")))
        when = moment(record.get("create_time")) or moment(record.get("update_time"))
        for name in branch:
            message, when = messages[name], times[name] or when
            if _is_hidden(message):
                yield Skip("hidden messages and thoughts")
            elif message.get("recipient") not in (None, "all"):
                yield chats.TOOL_MESSAGES
            else:
                yield chat.turn(mapping(message.get("author")).get("role"), _text(message), f"{chat_id} {name}", when)
                if _has_attachments(message):
                    yield chats.ATTACHMENTS


def _is_hidden(message: Record) -> bool:
    return bool(
        mapping(message.get("metadata")).get("is_visually_hidden_from_conversation")
        or mapping(message.get("content")).get("content_type") in ("thoughts", "reasoning_recap")
        or message.get("channel") == "analysis"
    )


def _text(message: Record) -> str:
    content = mapping(message.get("content"))
    parts = [string(part) or string(mapping(part).get("text")) for part in sequence(content.get("parts"))]
    return _CITATION.sub("", "\n\n".join(filter(None, parts)) or string(content.get("text")))


def _has_attachments(message: Record) -> bool:
    parts = sequence(mapping(message.get("content")).get("parts"))
    has_image = any("asset_pointer" in mapping(part) for part in parts)
    return has_image or bool(mapping(message.get("metadata")).get("attachments"))
