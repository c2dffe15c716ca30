"""What the formats of conversations share: turns, text blocks, and the branch that the person last saw."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from soul_mcp.hooks.event import typed_words
from soul_mcp.importers.base import Skip, mapping, sequence, string
from soul_mcp.memory.importing import Item
from soul_mcp.store.entries import ASSISTANT, USER

ATTACHMENTS = Skip("sets of attached files, images or pasted text")
BOOKKEEPING = Skip("bookkeeping rows")
EDITED = "messages that were edited or regenerated"
EMPTY = Skip("empty conversations")
NOT_TYPED = Skip("command echoes and notifications")
SUBAGENTS = Skip("subagent messages")
TOOL_CALLS = Skip("tool calls, their results and thoughts")
TOOL_MESSAGES = Skip("system and tool messages")

_SPEAKERS = {"user": USER, "human": USER, "assistant": ASSISTANT}


@dataclass(frozen=True)
class Chat:
    """`host` is where it was held. Its turns are tagged with `folder_name` if it has one, and else with its title."""

    host: str
    key: str
    title: str = ""
    folder_name: str = ""

    def turn(self, role: object, text: str, key: str, when: datetime | None) -> Item | Skip:
        speaker = _SPEAKERS.get(string(role))
        if not speaker:
            return TOOL_MESSAGES
        if not text.strip():
            return Skip("messages without text")
        tag, title = self.folder_name or self.title, self.title or self.folder_name or "Untitled"
        return Item(f"{speaker}: {text.strip()}", key, when, (tag,), self.key, title, self.host)


def text_blocks(content: object) -> list[str]:
    """The texts of a message whose content is one string, or a list of blocks of which some are text."""
    blocks = [mapping(block) for block in sequence(content)]
    texts = [string(block.get("text")) for block in blocks if string(block.get("type")).lower() == "text"]
    return [text for text in (string(content), *texts) if text]


def spoken(role: object, texts: Iterable[str]) -> str:
    """A message of a coding host as one text. Of the person's message, only what they typed."""
    return "\n\n".join(filter(None, map(typed_words, texts) if role == "user" else texts))


def last_part(folder: str) -> str:
    """A folder's name, from a path of any system."""
    return folder.replace("\\", "/").rstrip("/").rpartition("/")[2]


def live_branch(parents: dict[str, str], times: dict[str, datetime | None], last: str = "") -> list[str]:
    """The ids from the root of a tree of messages to `last`, or to its newest leaf if that is not in the tree."""
    node = last if last in parents else _newest_leaf(parents, times)
    branch: dict[str, None] = {}
    while node in parents and node not in branch:
        branch[node] = None
        node = parents[node]
    return list(reversed(branch))


def _newest_leaf(parents: dict[str, str], times: dict[str, datetime | None]) -> str:
    """The end of the branch with the latest message; of the longest branch, where times do not tell."""
    children = defaultdict(list)
    for node, parent in parents.items():
        children[parent if parent in parents else None].append(node)

    def seconds(node: str) -> float:
        return when.timestamp() if (when := times.get(node)) else 0

    # Each node with the latest time on the way to it and its depth. The loop also visits what it appends.
    reached = [(seconds(node), 0, node) for node in children[None]]
    for latest, depth, node in reached:
        reached += [(max(latest, seconds(child)), depth + 1, child) for child in children[node]]
    return max(reached)[2] if reached else ""
