"""What an event leaves behind: a note of what was shown, a turn of the conversation, or a molt."""

import contextlib

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.context import notification
from soul_mcp.exceptions import SoulError
from soul_mcp.hooks.answer import Answer
from soul_mcp.hooks.event import Event, Kind
from soul_mcp.hooks.options import Options
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.turns import Speaker
from soul_mcp.store.author import Author, acting_as

_SPEAKERS: dict[Kind, Speaker] = {Kind.PROMPT: "User", Kind.ANSWER: "Assistant"}


def note_shown(services: Services, answer: Answer) -> None:
    # If this fails, the notification or an outside edit is only shown again.
    with contextlib.suppress(SoulError):
        if answer.notification_id:
            notification.mark_shown(services.home, answer.notification_id)
        if answer.wakes:
            services.memory.outside.count_as_told()


def store(services: Services, event: Event, options: Options) -> None:
    if not event.text:
        return
    if event.kind is Kind.COMPACTION:
        with acting_as(Author(event.host, "The host compacted the conversation.")):
            services.context.journal.write(both_ends(event.text, limits.SUMMARY_CHARS), event.conversation)
        return
    if event.kind in _SPEAKERS:
        services.context.journal.note_that_it_went_on(event.conversation)
    if event.kind in _SPEAKERS and options.capture:
        # A captured turn serves as a recorded one too.
        turn = f"{_SPEAKERS[event.kind]}: {event.text}"
        with acting_as(Author(event.host, turn)):
            services.memory.remember(turn, origin="capture", conversation=event.conversation)
    elif event.kind in _SPEAKERS and options.record:
        with acting_as(Author(event.host)):
            services.memory.record.add(event.conversation, _SPEAKERS[event.kind], event.text)
