"""soul: the inner voice."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from soul_mcp import limits
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, Query, string
from soul_mcp.tools.services import Services
from soul_mcp.tools.table import Action, Tool


class Inquiry(Input):
    inquiry: Query


class Configure(Input):
    delay_seconds: Annotated[float, Field(ge=30)] | None
    consultation_past_count: Annotated[int, Field(ge=0, le=5)] | None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.delay_seconds is None and self.consultation_past_count is None:
            raise ValueError("needs `delay_seconds` or `consultation_past_count` not null; `settings` reads them")
        return self


class ChooseVoice(Input):
    set: Literal["inner", "observer", "custom"] | None
    prompt: Annotated[str, Field(max_length=4000), string(limits.QUERY_CHARS)] | None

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
    Action("flow", Input, flow, "consult past selves; if disabled, do not retry"),
    Action("config", Configure, configure, "both keys; null keeps", writes=True),
    Action("voice", ChooseVoice, voice, "set: inner|observer|custom (with prompt); nulls read", writes=True),
    Action("dismiss", Input, dismiss, "clear the notification", writes=True),
    Action("settings", Input, settings),
    manuals.action("manuals/soul/manual.md"),
)
