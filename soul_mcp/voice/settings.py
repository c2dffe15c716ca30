"""The voice's stored settings, and the manners that it can speak in."""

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
    """Making one checks its values, whether they come from a call or from the stored file."""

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
        check_prompt(self.voice, prompt)

    @property
    def instruction(self) -> str:
        return self.voice_prompt or BUILT_IN[self.voice]


def check_prompt(voice: str | None, prompt: object) -> None:
    if voice != "custom":
        if prompt is not None:
            raise InvalidArgument('`prompt` goes only with `set` "custom". Send null, or choose that voice.')
    elif not (isinstance(prompt, str) and prompt.strip() and len(prompt) <= PROMPT_CHARS):
        raise InvalidArgument(f"`prompt` must hold 1 to {PROMPT_CHARS:,} characters for the custom voice.")


def load(document: Document) -> Settings:
    return _parse(document, document.read())


def store(document: Document, changes: Json) -> tuple[Settings, Settings]:
    """Apply all of `changes` or none. Gives the settings before and after."""
    # Bad values are refused before the file is touched.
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
