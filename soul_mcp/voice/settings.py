"""The voice's stored settings, and the profiles that it can speak in."""

import sys
from dataclasses import dataclass, fields

from soul_mcp.exceptions import InvalidArgument, SoulMemoryError
from soul_mcp.store.state import Document, Json

LEAST_DELAY = 30
MOST_PAST_SELVES = 5
PROMPT_CHARS = 4_000

BUILT_IN = {
    "inner": (
        "You are the inner voice of an AI agent, speaking to it as itself, in the first person. Be candid and "
        "specific: name what is being avoided, forgotten or taken for granted, and what deserves attention next."
    ),
    "observer": (
        "You are a calm observer of an AI agent's work, speaking to it in the second person. Say where its work "
        "and its stated goals have drifted apart, which patterns repeat, and what you would check next."
    ),
}
AVAILABLE = [*BUILT_IN, "custom"]


@dataclass(frozen=True)
class Settings:
    delay_seconds: float = 1800
    consultation_past_count: int = 2
    voice: str = "inner"
    voice_prompt: str | None = None

    def __post_init__(self) -> None:
        delay, count, prompt = self.delay_seconds, self.consultation_past_count, self.voice_prompt
        if type(delay) not in (int, float) or not LEAST_DELAY <= delay <= sys.float_info.max:
            raise InvalidArgument(f"delay_seconds must be a finite number of at least {LEAST_DELAY}.")
        if type(count) is not int or not 0 <= count <= MOST_PAST_SELVES:
            raise InvalidArgument(f"consultation_past_count must be an integer from 0 to {MOST_PAST_SELVES}.")
        if self.voice not in AVAILABLE:
            raise InvalidArgument(f"set must name a voice: {', '.join(AVAILABLE)}.")
        if self.voice != "custom":
            if prompt is not None:
                raise InvalidArgument('prompt goes only with set "custom". Send null, or choose that voice.')
        elif not (isinstance(prompt, str) and prompt.strip() and len(prompt) <= PROMPT_CHARS):
            raise InvalidArgument(f"prompt must hold 1 to {PROMPT_CHARS:,} characters for the custom voice.")

    @property
    def instruction(self) -> str:
        return self.voice_prompt or BUILT_IN[self.voice]


def load(document: Document) -> Settings:
    return _parse(document, document.read())


def store(document: Document, changes: Json) -> tuple[Settings, Settings]:
    """Apply all of `changes` or none. Gives the settings before and after."""
    Settings(**changes)
    before = Settings()

    def edit(stored: Json) -> Json:
        nonlocal before
        before = _parse(document, stored)
        return stored | changes

    after = _parse(document, document.update(edit))
    return before, after


def _parse(document: Document, stored: Json) -> Settings:
    try:
        return Settings(**{field.name: stored[field.name] for field in fields(Settings) if field.name in stored})
    except InvalidArgument as error:
        raise SoulMemoryError(
            f"{document.path} holds a bad value: {error} Correct it, or delete the file to return to the defaults."
        ) from None


def inventory(settings: Settings, flow_enabled: bool) -> list[Json]:
    current = {"flow_enabled": flow_enabled, **vars(settings), "voice_prompt": settings.voice_prompt and "<redacted>"}
    default = {"flow_enabled": False, **vars(Settings())}
    return [
        {
            "key": key,
            "current": value,
            "default": default[key],
            "configurable": key != "flow_enabled",
            "comment": f"manuals/soul/manual.md#{key.replace('_', '-')}",
        }
        for key, value in current.items()
    ]
