"""Asking the voices at once, and the log of what each was given, what it said, and what that cost."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.providers.base import Prompt, Usage, usage_of
from soul_mcp.providers.model import Model
from soul_mcp.store.dates import parse_time
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Json

_ANSWER_CHARS = 16_000
_LOGGED_QUESTION_CHARS = 2_000
# If another process holds the log's lock for longer, the answer goes out and the line is written afterwards.
_LOG_WAIT_SECONDS = 1.0
# The log has a thread of its own, so that writes waiting for its lock hold up no other work.
_log_writer = ThreadPoolExecutor(1, "soul-voice-log")


@dataclass(frozen=True)
class Given:
    """One piece of a voice's material, with the text that was sent.

    `kind` is that of a part of the context, or profile, summary, memory or activity. Entries have an `id`.
    """

    kind: str
    path: str
    text: str
    id: str = ""


@dataclass(frozen=True)
class Answer:
    """What one voice said, or its `error`. `past_self` is the journal entry that it spoke as.

    `sources` are the ids of the memories found for it. `given` is the material sent to this voice, or None
    in the logs of version 0.1.0. Only a voice with a `prompt` is asked.
    """

    past_self: str | None = None
    text: str | None = None
    error: str | None = None
    cut_off: bool = False
    usage: Usage = field(default_factory=Usage)
    sources: list[str] = field(default_factory=list)
    given: list[Given] | None = None
    prompt: Prompt | None = None

    def row(self) -> Json:
        said = {"error": self.error} if self.error else {"text": self.text, "cut_off": self.cut_off}
        return {
            "voice": "past" if self.past_self else "present",
            "past_self": self.past_self,
            **said,
            **asdict(self.usage),
            "sources": self.sources,
            "given": [asdict(piece) for piece in self.given or ()],
        }


@dataclass(frozen=True)
class Consultation:
    """`kind` is inquiry or flow. `model` is None for the provider's default."""

    kind: str
    when: datetime
    question: str
    provider: str
    model: str | None
    voices: list[Answer]

    @property
    def usage(self) -> Usage:
        return Usage.total(voice.usage for voice in self.voices)


async def consult(home: Home, model: Model, kind: str, question: str, voices: list[Answer]) -> list[Answer]:
    """The same voices, with what each of those that have a prompt said."""
    answers = [replace(voice, error="Cancelled before it answered.") if voice.prompt else voice for voice in voices]

    async def ask(number: int, prompt: Prompt) -> None:
        try:
            # A flow does not retry, because each of its calls has to be counted against the daily cap.
            reply = await model.complete(prompt, retry=kind != "flow")
        except SoulError as error:
            answers[number] = replace(voices[number], error=str(error), usage=usage_of(error))
        else:
            text = limits.fit(reply.text, _ANSWER_CHARS)
            cut_off = reply.cut_off or text != reply.text
            answers[number] = replace(voices[number], text=text, cut_off=cut_off, usage=reply.usage)

    try:
        await asyncio.gather(*(ask(number, voice.prompt) for number, voice in enumerate(voices) if voice.prompt))
    finally:
        # A cancelled consultation may have cost tokens, so it is logged too.
        logged = _log_writer.submit(
            home.voice_log.add,
            kind=kind,
            question=limits.clip(masked(question), _LOGGED_QUESTION_CHARS),
            provider=model.config.provider,
            model=model.config.model,
            voices=[answer.row() for answer in answers],
            **asdict(Usage.total(answer.usage for answer in answers)),
        )
    await asyncio.wait([asyncio.wrap_future(logged)], timeout=_LOG_WAIT_SECONDS)
    return answers


def read_log(home: Home) -> list[Consultation]:
    """The consultations of the home's project, newest first. A damaged line is passed over."""
    found = [
        Consultation(
            kind=_text(row, "kind"),
            when=when,
            question=_text(row, "question"),
            provider=_text(row, "provider"),
            model=_text(row, "model") or None,
            voices=[_answer(voice) for voice in _objects(row, "voices")],
        )
        for row in reversed(home.voice_log.rows())
        if (when := parse_time(row.get("when")))
    ]
    return sorted(found, key=lambda consultation: consultation.when, reverse=True)


def _answer(row: Json) -> Answer:
    given = [Given(*(_text(piece, key) for key in ("kind", "path", "text", "id"))) for piece in _objects(row, "given")]
    sources = row.get("sources")
    return Answer(
        past_self=_text(row, "past_self") or None,
        text=_text(row, "text") or None,
        error=_text(row, "error") or None,
        cut_off=row.get("cut_off") is True,
        usage=Usage.from_row(row),
        sources=list(map(str, sources)) if isinstance(sources, list) else [],
        given=given if "given" in row else None,
    )


def _text(row: Json, key: str) -> str:
    return value if isinstance(value := row.get(key), str) else ""


def _objects(row: Json, key: str) -> list[Json]:
    items = row.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
