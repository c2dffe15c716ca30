"""context: what the agent carries."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.exceptions import NotAllowed
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, Name, string
from soul_mcp.tools.replies import present
from soul_mcp.tools.rows import brief_row, profile_row
from soul_mcp.tools.table import Action, Tool

if TYPE_CHECKING:
    from soul_mcp.context.handover import LastConversation, LastMolt
    from soul_mcp.context.wake import Wake

_PROSE = ("context", "last_molt.summary")


class WakeInput(Input):
    topic: Annotated[str, string(limits.QUERY_CHARS, blank=True)] | None = None
    project: Name | None = None


class MoltInput(Input):
    summary: Annotated[str, string(limits.SUMMARY_CHARS)]
    project: Name | None = None


def wake(services: Services, input: WakeInput) -> Json:
    services = services.app.project(input.project)
    result = wake_result(services.context.wake(input.topic))
    offer = services.learning.offers.with_wake()
    return result | present(review_due=offer and {"batch": offer.batch, "turns": offer.turns, "message": offer.text})


def rebuild(services: Services, _: Input) -> Json:
    from soul_mcp.context.wake import leading_problems

    composition = services.context.rebuild()
    problems = leading_problems(composition.problems, limits.BODY_CHARS)
    return {
        "context": composition.text,
        "problems": [asdict(problem) for problem in problems],
        **present(more_problems=len(composition.problems) - len(problems)),
    }


def molt(services: Services, input: MoltInput) -> Json:
    molted = services.app.project(input.project).context.molt(input.summary)
    return {"journal": molted.journal, **present(secrets_masked=molted.secrets_masked), **wake_result(molted.wake)}


def page(services: Services, _: Input) -> Json:
    if not services.app.open_page:
        raise NotAllowed("The page opens only from a server on stdio. The user can run `soul-mcp ui --open` instead.")
    if not services.app.open_page():
        raise NotAllowed("No browser could be started here. The user can run `soul-mcp ui`, which prints a link.")
    return {"message": "The page is opening in the user's browser. It works until this server stops."}


def wake_result(wake: "Wake") -> Json:
    """What seldom changes comes first, so that a host's prompt cache holds."""
    from soul_mcp.context.agenda import agenda_row

    result: Json = {
        "context": wake.composition.text,
        "profile": [profile_row(hit) for hit in wake.profile.entries],
        "project": wake.project or None,
        "pad_path": wake.pad_path,
        "other_projects": wake.other_projects,
        "problems": [asdict(problem) for problem in wake.problems],
        "last_molt": wake.last_molt and _last_molt(wake.last_molt),
        "recent": [brief_row(hit) for hit in wake.recent],
    }
    if wake.related is not None:
        result["related"] = [brief_row(hit) for hit in wake.related]
    return result | present(
        agenda=list(map(agenda_row, wake.agenda.items)),
        more_open=wake.agenda.more_open,
        more_overdue=wake.agenda.more_overdue,
        last_conversation=wake.last_conversation and _last_conversation(wake.last_conversation),
        overtaken_molt=wake.overtaken_molt,
        pad_written=wake.pad_written,
        observations=list(map(str, wake.observations)),
        notification=wake.notification,
        more_projects=wake.more_projects,
        more_memories=wake.more_memories,
        more_problems=wake.more_problems,
    )


def _last_molt(last: "LastMolt") -> Json:
    from soul_mcp.context.handover import OUTDATED_SUMMARY, age_of

    row = {"path": last.path, "when": last.when and last.when.isoformat(timespec="seconds"), "summary": last.summary}
    cut = last.cut and "files `read` of its path gives the rest"
    return row | present(
        age=last.when and age_of(last.when.date()), cut=cut, outdated=last.outdated and OUTDATED_SUMMARY
    )


def _last_conversation(last: "LastConversation") -> Json:
    from soul_mcp.context.handover import age_of

    when, age = last.when.isoformat(timespec="minutes"), age_of(last.when.date())
    row = {"host": last.via or None, "when": when, "age": age, "requests": last.requests, "answer": last.answer}
    return row | present(before=last.before and _last_conversation(last.before))


TOOL = Tool(
    "context",
    "Call wake first in every conversation, unasked: it says who you and the user are and where you left off.",
    Action(
        "wake",
        WakeInput,
        wake,
        "identity, Pad, profile (keep to it), last summary. Name one of other_projects to work there",
        prose=_PROSE,
    ),
    Action("rebuild", Input, rebuild, "reload edits; rarely needed", prose=_PROSE),
    Action(
        "molt",
        MoltInput,
        molt,
        "when work ends or context runs short, hand over",
        writes=True,
        prose=_PROSE,
    ),
    Action("page", Input, page, "show the user their memory"),
    manuals.action("manuals/context/manual.md"),
)
