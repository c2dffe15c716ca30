"""What a person really typed, apart from the text that a host or one of our hooks put into their message."""

import re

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
