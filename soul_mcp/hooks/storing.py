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
from soul_mcp.store.entries import USER
from soul_mcp.store.withheld import is_turned_off

_SPEAKERS: dict[Kind, Speaker] = {Kind.PROMPT: "User", Kind.ANSWER: "Assistant"}


def note_shown(services: Services, answer: Answer) -> None:
    # If this fails, the notification or an outside edit is only shown again.
    with contextlib.suppress(SoulError):
        if answer.notification_id:
            notification.mark_shown(services.home, answer.notification_id)
        if answer.wakes:
            services.context.count_as_told(answer.observations)


def note_prompt(services: Services, event: Event, options: Options) -> bool:
    """Whether any of a prompt is withheld. Call it before all else: a hook that is cut short must not lose that."""
    if event.kind is not Kind.PROMPT or not event.text or options.read_only:
        return False
    home = services.home
    # If this fails, so does keeping the turn, and that is reported.
    with contextlib.suppress(SoulError):
        kept = home.withheld.keepable(home.project_name, event.conversation, USER, event.text, _is_off(options))
        return kept != event.text
    return True


def store(services: Services, event: Event, options: Options) -> None:
    home, is_off = services.home, _is_off(options)
    if not event.text:
        return
    if event.kind is Kind.COMPACTION and home.withheld.may_summarise(home.project_name, event.conversation, is_off):
        with acting_as(Author(event.host, "The host compacted the conversation.")):
            services.context.write_molt(both_ends(event.text, limits.SUMMARY_CHARS), event.conversation)
    elif speaker := _SPEAKERS.get(event.kind):
        services.context.journal.note_that_it_went_on(event.conversation)
        if options.capture or options.record:
            with acting_as(Author(event.host)):
                services.memory.record.add(
                    event.conversation, speaker, event.text, None, options.capture, event.unattended, is_off
                )


def _is_off(options: Options) -> bool:
    return is_turned_off(options.variables.get("SOUL_RECORD"))
