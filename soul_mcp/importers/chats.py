"""Conversations: ChatGPT and Claude.ai exports, and Claude Code transcripts. One item per thing said."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from soul_mcp.importers.base import Item, Record, Skip, mapping, moment, sequence, string

_SPEAKERS = {"user": "User", "human": "User", "assistant": "Assistant"}
_CITATION = re.compile("\ue200\\w*cite\ue202[^\ue200\ue201]*\ue201")
_ECHO = re.compile(r"<(?:command-|local-command-|bash-|task-notification)|\[Request interrupted|Caveat: The messages")
_INJECTED = re.compile(r"^<(system-reminder|ide_\w+)>.*?(?:</\1>|\Z)", re.S | re.M)

_ATTACHMENTS = Skip("sets of attached files, images or pasted text")
_EMPTY = Skip("empty conversations")
_TOOLS = Skip("system and tool messages")
_THOUGHTS = Skip("hidden messages and thoughts")


def _turn(role: object, text: str, key: str, when: datetime | None, title: str) -> Item | Skip:
    speaker = _SPEAKERS.get(string(role))
    if not speaker:
        return _TOOLS
    if not text.strip():
        return Skip("messages without text")
    return Item(f"{speaker}: {text.strip()}", key, when, (title,))


def _texts(content: object) -> list[str]:
    """The text blocks of a Claude message, whose content may also be one string."""
    blocks = [mapping(block) for block in sequence(content)]
    texts = [string(content), *(string(block.get("text")) for block in blocks if block.get("type") == "text")]
    return [text for text in texts if text]


def chatgpt(chat: Record) -> Iterator[Item | Skip]:
    if chat.get("is_do_not_remember"):
        yield Skip("conversations marked do-not-remember")
        return
    nodes = {name: mapping(node) for name, node in mapping(chat.get("mapping")).items()}
    messages = {name: message for name, node in nodes.items() if (message := mapping(node.get("message")))}
    branch = [name for name in _branch(nodes, string(chat.get("current_node"))) if name in messages]
    if not messages:
        yield _EMPTY
    if len(messages) > len(branch):
        yield Skip("messages that were edited or regenerated", len(messages) - len(branch))
    chat_key = chat.get("conversation_id") or chat.get("id") or chat.get("create_time")
    when = moment(chat.get("create_time")) or moment(chat.get("update_time"))
    for name in branch:
        message = messages[name]
        content, metadata = mapping(message.get("content")), mapping(message.get("metadata"))
        when = moment(message.get("create_time")) or when
        if (
            metadata.get("is_visually_hidden_from_conversation")
            or content.get("content_type") in ("thoughts", "reasoning_recap")
            or message.get("channel") == "analysis"
        ):
            yield _THOUGHTS
        elif message.get("recipient") not in (None, "all"):
            yield _TOOLS
        else:
            pieces = sequence(content.get("parts"))
            parts = [string(part) or string(mapping(part).get("text")) for part in pieces]
            text = _CITATION.sub("", "\n\n".join(filter(None, parts)) or string(content.get("text")))
            role = mapping(message.get("author")).get("role")
            yield _turn(role, text, f"{chat_key} {name}", when, string(chat.get("title")))
            if metadata.get("attachments") or any("asset_pointer" in mapping(part) for part in pieces):
                yield _ATTACHMENTS


def _branch(nodes: dict[str, Record], current: str) -> list[str]:
    """The nodes that the user last saw, oldest first."""
    name = current if current in nodes else _newest(nodes)
    path: dict[str, None] = {}
    while name in nodes and name not in path:
        path[name] = None
        name = string(nodes[name].get("parent"))
    return list(reversed(path))


def _newest(nodes: dict[str, Record]) -> str:
    """The end of the branch with the latest message; of the longest, where times do not tell."""
    children = defaultdict(list)
    for name, node in nodes.items():
        parent = string(node.get("parent"))
        children[parent if parent in nodes else None].append(name)
    ends = [(0.0, 0, name) for name in children[None]]
    for latest, depth, name in ends:
        for child in children[name]:
            when = moment(mapping(nodes[child].get("message")).get("create_time"))
            ends.append((max(latest, when.timestamp() if when else 0), depth + 1, child))
    return max(ends)[2] if ends else ""


def claude(chat: Record) -> Iterator[Item | Skip]:
    messages = [mapping(message) for message in sequence(chat.get("chat_messages"))]
    if not messages:
        yield _EMPTY
    when = moment(chat.get("created_at"))
    for position, message in enumerate(messages):
        when = moment(message.get("created_at")) or when
        texts = _texts(message.get("content"))
        # `text` repeats every block, thoughts and tool calls too, so it serves only where there are none of those.
        if not texts and all(
            mapping(block).get("type") in (None, "text") for block in sequence(message.get("content"))
        ):
            texts = [string(message.get("text"))]
        key = f"{chat.get('uuid') or chat.get('created_at')} {message.get('uuid') or position}"
        yield _turn(message.get("sender"), "\n\n".join(texts), key, when, string(chat.get("name")))
        if message.get("attachments") or message.get("files"):
            yield _ATTACHMENTS


def claude_code(row: Record) -> Iterator[Item | Skip]:
    content = mapping(row.get("message")).get("content")
    if row.get("type") not in ("user", "assistant") or row.get("isMeta") or row.get("isApiErrorMessage"):
        yield Skip("bookkeeping rows")
    elif row.get("isSidechain"):
        yield Skip("subagent messages")
    elif row.get("isCompactSummary"):
        yield Skip("compaction summaries")
    elif any(mapping(block).get("type") == "tool_result" for block in sequence(content)) or not _texts(content):
        yield Skip("tool calls, their results and thoughts")
    elif said := [text for block in _texts(content) if (text := _spoken(block))]:
        # A resumed session repeats earlier rows under their own uuid, so the session is no part of the key.
        key = f"{row.get('uuid')} {row.get('timestamp')}"
        folder = re.split(r"[\\/]", string(row.get("cwd")))[-1]
        yield _turn(row["type"], "\n\n".join(said), key, moment(row.get("timestamp")), folder)
    else:
        yield Skip("command echoes")


def _spoken(block: str) -> str:
    text = _INJECTED.sub("", block).strip()
    return "" if _ECHO.match(text) else text
