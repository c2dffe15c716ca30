"""learn: turning conversations into facts, with the calling agent as the model."""

from dataclasses import asdict
from typing import Annotated, Literal

from pydantic.json_schema import SkipJsonSchema

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import IdList, Input, Name, Tags, at_most, string
from soul_mcp.tools.replies import present
from soul_mcp.tools.table import Action, Tool

_PASTED = "These may rest on pasted text, so they neither join the profile nor replace anything in it."


class ChangeInput(Input):
    text: Annotated[str, string(limits.FACT_CHARS)] | None = None
    source: Name | None = None
    quote: Annotated[str, string(limits.QUOTE_CHARS)] | None = None
    replaces: IdList | None = None
    tags: SkipJsonSchema[Tags | None] = None
    shared: bool | None = None
    always: bool | None = None
    due: Name | None = None
    open: bool | None = None
    until: Name | None = None
    done: IdList | None = None
    finding: bool | None = None


class ReviewInput(Input):
    source: Literal["conversations", "imports", "memories"] | None = None


class Apply(Input):
    batch: Name
    changes: Annotated[list[ChangeInput], at_most(limits.CHANGES)]


class Undo(Input):
    batch: Name


def review(services: Services, input: ReviewInput) -> Json:
    found = services.learning.review(input.source or "conversations")
    guidance = found.guidance if found.batch else "Nothing waits for a review, so there is nothing to apply."
    return {"batch": found.batch, "guidance": guidance, **found.material(), "remaining": found.remaining}


def apply(services: Services, input: Apply) -> Json:
    from soul_mcp.learning.changes import Change

    changes = [Change(**change.model_dump(exclude_none=True)) for change in input.changes]
    applied = services.learning.apply(input.batch, changes)
    pasted = applied.outside_profile and {"ids": applied.outside_profile, "message": _PASTED}
    return {"ids": applied.ids} | present(done=applied.done, skipped=list(map(asdict, applied.skipped)), pasted=pasted)


def undo(services: Services, input: Undo) -> Json:
    return services.learning.undo(input.batch).result()


TOOL = Tool(
    "learn",
    "Keep facts from past conversations, when asked or handed a batch.",
    Action("review", ReviewInput, review, "the next batch; source memories tidies", writes=True),
    Action(
        "apply",
        Apply,
        apply,
        "each {text, source, quote} and/or replaces; [] if none",
        writes=True,
    ),
    Action("undo", Undo, undo, "take a batch back", writes=True),
    manuals.action("manuals/learn/manual.md"),
)
