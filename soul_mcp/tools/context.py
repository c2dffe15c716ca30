"""context: what the agent carries."""

from typing import Annotated

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, string
from soul_mcp.tools.table import Action, Tool

_PROSE = ("context", "last_molt.summary")


class Wake(Input):
    topic: Annotated[str, string(limits.QUERY_CHARS, blank=True)] | None = None


class Molt(Input):
    summary: Annotated[str, string(limits.SUMMARY_CHARS)]


def wake(services: Services, input: Wake) -> Json:
    return services.context.wake(input.topic)


def rebuild(services: Services, _: Input) -> Json:
    return services.context.rebuild()


def molt(services: Services, input: Molt) -> Json:
    return services.context.molt(input.summary)


TOOL = Tool(
    "context",
    "Call wake first in every conversation, unasked: it tells you who you are, who the user is and where you left off.",
    Action("wake", Wake, wake, "identity, Pad, last summary, recent memories", prose=_PROSE),
    Action("rebuild", Input, rebuild, "reload edited files now; rarely needed", prose=_PROSE),
    Action(
        "molt",
        Molt,
        molt,
        "when work ends or context runs short, hand over to your next self",
        writes=True,
        prose=_PROSE,
    ),
    manuals.action("manuals/context/manual.md"),
)
