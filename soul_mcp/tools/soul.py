"""soul: the inner voice."""

from dataclasses import asdict
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.memory.quoting import shortened
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, Query, string
from soul_mcp.tools.replies import present
from soul_mcp.tools.rows import brief_row
from soul_mcp.tools.table import Action, Tool
from soul_mcp.voice.settings import AVAILABLE, LEAST_DELAY, MOST_PAST_SELVES, PROMPT_CHARS, Settings, check_prompt

_MANUAL = "manuals/soul/manual.md"
_SOURCE_CHARS = 200
_FLOW_GATE, _PROVIDER = "SOUL_FLOW_ENABLED", "SOUL_PROVIDER"
_WHY_DISABLED = {
    _FLOW_GATE: f"Flow is off. Only the person can turn it on, by launching the server with {_FLOW_GATE}=1.",
    _PROVIDER: f"No model is set up: the server was launched without {_PROVIDER}.",
}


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
        check_prompt(self.set, self.prompt)
        return self


async def inquiry(services: Services, input: Inquiry) -> Json:
    answer = await services.voice.inquiry(input.inquiry)
    sources = [brief_row(shortened(hit, _SOURCE_CHARS)) for hit in answer.sources]
    noticed = present(observations=answer.observations)
    if services.app.model:
        return {"voice": answer.text, "sources": sources, **noticed, **present(cut_off=answer.cut_off)}
    # The brief has the memories' texts already.
    sources = [{key: source[key] for key in ("id", "when", "path")} for source in sources]
    return {
        "status": "disabled",
        "env_var": _PROVIDER,
        "message": f"{_WHY_DISABLED[_PROVIDER]} Do not retry: answer it yourself, as `brief` describes.",
        "brief": limits.clip(answer.text, limits.BODY_CHARS - limits.size([sources, noticed])),
        "sources": sources,
        **noticed,
    }


async def flow(services: Services, _: Input) -> Json:
    if not services.voice.flow:
        missing = _PROVIDER if services.app.config.flow_enabled else _FLOW_GATE
        message = f"{_WHY_DISABLED[missing]} Do not retry; `inquiry` is available."
        return {"status": "disabled", "enabled": False, "env_var": missing, "message": message}
    await services.voice.flow.start_now()
    return {"enabled": True, "message": "Started. Carry on: the voices arrive as `notification` on a later result."}


def configure(services: Services, input: Configure) -> Json:
    old, new = services.voice.configure(input.delay_seconds, input.consultation_past_count)
    result = {"old": _pace(old), "new": _pace(new), "flow_enabled": services.app.config.flow_enabled}
    if services.app.config.flow_enabled:
        return result
    return result | {"env_var": _FLOW_GATE, "message": f"Saved. {_WHY_DISABLED[_FLOW_GATE]}"}


def _pace(chosen: Settings) -> Json:
    return {"delay_seconds": chosen.delay_seconds, "consultation_past_count": chosen.consultation_past_count}


def voice(services: Services, input: ChooseVoice) -> Json:
    if input.set is None:
        chosen, secrets = services.voice.settings(), 0
    else:
        chosen, secrets = services.voice.choose_voice(input.set, input.prompt)
    result = {"current": chosen.voice, "available": AVAILABLE, "prompt": chosen.instruction}
    return result | present(secrets_masked=secrets)


def dismiss(services: Services, _: Input) -> Json:
    return {"dismissed": services.voice.dismiss()}


def settings(services: Services, _: Input) -> Json:
    chosen = services.voice.settings()
    current = {"flow_enabled": services.app.config.flow_enabled, **asdict(chosen)}
    current["voice_prompt"] = chosen.voice_prompt and "<redacted>"
    default = {"flow_enabled": False, **asdict(Settings())}
    rows = [
        {
            "key": key,
            "current": value,
            "default": default[key],
            "configurable": key != "flow_enabled",
            "comment": f"{_MANUAL}#{key.replace('_', '-')}",
        }
        for key, value in current.items()
    ]
    return {"settings": rows}


TOOL = Tool(
    "soul",
    "Your inner voice. Consult it when stuck or before a hard choice.",
    Action("inquiry", Inquiry, inquiry, "reflect on a question", prose=("voice", "brief")),
    Action("flow", Input, flow, "consult past selves; if disabled, do not retry"),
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
    Action("dismiss", Input, dismiss, "clear notification, observations", writes=True),
    Action("settings", Input, settings),
    manuals.action(_MANUAL),
)
