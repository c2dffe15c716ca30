"""A hook's event in the one form that all hosts are translated to, and what the person really typed in it."""

import re
from dataclasses import dataclass
from enum import Enum, auto

# A host sends these in the person's name: notifications, the output of commands, and its own prompts.
_SENT_BY_THE_HOST = re.compile(
    r"<(?:task-notification|teammate-message|subagent_notification|turn_aborted|hook_prompt|local-command-|bash-)"
    r"|\[Request interrupted|\[SYSTEM NOTIFICATION|Caveat: The messages|# AGENTS\.md instructions for "
)
# A host adds these blocks to a message, each from the start of a line. `hook_context` holds what our hooks gave.
_ADDED_BLOCK = re.compile(
    r"^<(system[-_]reminder|task-notification|ide_\w+|hook_context|session_context|environment_context"
    r"|user_instructions)>.*?(?:</\1>|\Z)",
    re.DOTALL | re.MULTILINE,
)
_SLASH_COMMAND = re.compile(r"<command-(?:name|message)>")
_BARE_COMMAND = re.compile(r"/[\w:-]+")
_WRAPPED_QUERY = re.compile(r"(?:^|(?<=</timestamp>))<user_query>", re.MULTILINE)


class Kind(Enum):
    # A conversation begins, or goes on without anything that we gave it before.
    START = auto()
    # An earlier conversation goes on, and still holds what we gave it.
    RESUME = auto()
    # A conversation goes on from the host's summary of it.
    RESTART = auto()
    PROMPT = auto()
    # The agent has given its final answer to a prompt.
    ANSWER = auto()
    # The host shortens the conversation, and a RESTART follows.
    COMPACTION = auto()
    # The host shortens the conversation, and the next event that we get is a PROMPT.
    SILENT_COMPACTION = auto()
    # The person ends the conversation with /clear, and a START with another key follows.
    CLEAR = auto()
    # The agent hands a task to a subagent, which knows nothing of the conversation.
    SUBAGENT = auto()


@dataclass(frozen=True)
class Event:
    """A field is empty if the host does not give it."""

    kind: Kind
    host: str
    conversation: str = ""
    # The folder that the host was opened in.
    folder: str = ""
    # The prompt, the answer, or the summary of a compaction.
    text: str = ""
    # Whether the host says that no person takes part, as in a script.
    unattended: bool = False
    # For a PROMPT: the person wants some or all of it not to be kept.
    is_withheld: bool = False
    # For a START after /clear, the key of the cleared conversation, or "" if that is not known. Else None.
    cleared: str | None = None
    # What tells this window of the host from its others.
    window: str = ""
    # Some hosts send no event when they compact a conversation. For those, this value changes with each compaction.
    last_compaction: str = ""
    # Whether the host may send the same event to two of our hooks.
    may_come_twice: bool = False
    # What tells such an event from a new one with the same text.
    stamp: str = ""
    # For a SUBAGENT: its task will come as a PROMPT that looks like the person's.
    task_follows: bool = False


def typed_words(message: str) -> str:
    """The person's own words in a message that a host gives as theirs. Empty if there are none."""
    if _SENT_BY_THE_HOST.match(message.lstrip()):
        return ""
    message = _ADDED_BLOCK.sub("", message).strip()
    if _SENT_BY_THE_HOST.match(message) or _BARE_COMMAND.fullmatch(message):
        return ""
    if _SLASH_COMMAND.match(message):
        arguments = _inside("command-args", message)
        return f"{_inside('command-name', message)} {arguments}".strip() if arguments else ""
    # Cursor wraps what was typed, and puts the time and attachments around it.
    if message.startswith("<") and _WRAPPED_QUERY.search(message):
        return _inside("user_query", message) or message
    return message


def _inside(tag: str, message: str) -> str:
    return message.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
