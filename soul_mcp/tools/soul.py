"""soul: the inner voice."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, Query, string
from soul_mcp.tools.table import Action, Tool
from soul_mcp.voice.settings import LEAST_DELAY, MOST_PAST_SELVES, PROMPT_CHARS


class Inquiry(Input):
    inquiry: Query


class Configure(Input):
    delay_seconds: Annotated[float, Field(ge=LEAST_DELAY)] | None
    consultation_past_count: Annotated[int, Field(ge=0, le=MOST_PAST_SELVES)] | None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.delay_seconds is None and self.consultation_past_count is None:
            raise ValueError("needs `delay_seconds` or `consultation_past_count` not null; `settings` reads them")
        return self


class ChooseVoice(Input):
    set: Literal["inner", "observer", "custom"] | None
    prompt: Annotated[str, Field(max_length=PROMPT_CHARS), string(limits.QUERY_CHARS)] | None

    @model_validator(mode="after")
    def _prompt_goes_with_custom(self) -> Self:
        if (self.set == "custom") != (self.prompt is not None):
            raise ValueError('needs a `prompt` when `set` is "custom", and a null `prompt` otherwise')
        return self


async def inquiry(services: Services, input: Inquiry) -> Json:
    return await services.voice.inquiry(input.inquiry)


async def flow(services: Services, _: Input) -> Json:
    return await services.voice.flow()


def configure(services: Services, input: Configure) -> Json:
    return services.voice.configure(input.delay_seconds, input.consultation_past_count)


def voice(services: Services, input: ChooseVoice) -> Json:
    return services.voice.voice(input.set, input.prompt)


def dismiss(services: Services, _: Input) -> Json:
    return services.voice.dismiss()


def settings(services: Services, _: Input) -> Json:
    return services.voice.settings()


TOOL = Tool(
    "soul",
    "Your inner voice. Consult it when stuck or before a hard choice.",
    Action("inquiry", Inquiry, inquiry, "reflect on a question", prose=("voice", "brief")),
    Action("flow", Input, flow, "consult past selves in the background; if disabled, do not retry"),
    Action(
        "config",
        Configure,
        configure,
        "tune flow (at least 30; 0 to 5). Send both keys; null keeps a value",
        writes=True,
    ),
    Action(
        "voice",
        ChooseVoice,
        voice,
        "set is inner, observer, or custom with a prompt. Send both keys; two nulls read",
        writes=True,
    ),
    Action("dismiss", Input, dismiss, "clear the notification", writes=True),
    Action("settings", Input, settings),
    manuals.action("manuals/soul/manual.md"),
)
