"""The voice log: what each voice was given, what it said, and what that cost."""

from dataclasses import asdict, dataclass, field
from datetime import datetime

from soul_mcp.jobs.usage import Usage
from soul_mcp.store.dates import parse_time
from soul_mcp.store.home import Home
from soul_mcp.store.state import Json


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
    in the logs of version 0.1.0.
    """

    past_self: str | None = None
    text: str | None = None
    error: str | None = None
    cut_off: bool = False
    usage: Usage = field(default_factory=Usage)
    sources: list[str] = field(default_factory=list)
    given: list[Given] | None = None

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


def add(home: Home, consultation: Consultation) -> None:
    home.voice_log.add(
        kind=consultation.kind,
        question=consultation.question,
        provider=consultation.provider,
        model=consultation.model,
        voices=[voice.row() for voice in consultation.voices],
        **asdict(consultation.usage),
    )


def consultations(home: Home) -> list[Consultation]:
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
