"""Asking the voices, and logging what each said and cost."""

import asyncio
from dataclasses import dataclass

from soul_mcp import limits
from soul_mcp.context.journal import Journal
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.service import Memory
from soul_mcp.providers.base import NoAnswer, Prompt
from soul_mcp.providers.model import Model
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked
from soul_mcp.store.state import Json
from soul_mcp.voice import material
from soul_mcp.voice.settings import Settings

VOICE_CHARS = 16_000


@dataclass(frozen=True)
class Seat:
    """One voice of a consultation. `prompt` is an error if the voice's material could not be read."""

    prompt: Prompt | SoulError
    sources: tuple[str, ...] = ()
    past_self: str | None = None


def present_seat(settings: Settings, present: material.Present, question: str) -> Seat:
    prompt = material.present_prompt(settings.instruction, present, question)
    return Seat(prompt, tuple(hit.id for hit in present.memories))


def flow_seats(home: Home, memory: Memory, settings: Settings) -> list[Seat]:
    """The present self, then the past selves, most relevant first."""
    present = material.gather(home, memory, None)
    seats = [present_seat(settings, present, material.FLOW_QUESTION)]
    count = settings.consultation_past_count
    for path in memory.past_selves(present.topic, count) if count else ():
        try:
            seats.append(Seat(material.past_prompt(settings.instruction, Journal(home).read(path), present), (), path))
        except SoulError as error:
            seats.append(Seat(error, (), path))
    return seats


async def consult(home: Home, model: Model, kind: str, question: str, seats: list[Seat]) -> list[Json]:
    """Ask every seat at once. Each gives its row of the voice log, with `text` or `error`."""
    voices: list[Json] = [
        {
            "voice": "past" if seat.past_self else "present",
            "past_self": seat.past_self,
            "sources": list(seat.sources),
            "input_tokens": 0,
            "output_tokens": 0,
        }
        for seat in seats
    ]

    async def ask(seat: Seat, voice: Json) -> None:
        try:
            if isinstance(seat.prompt, SoulError):
                raise seat.prompt
            # A flow's retries would escape the daily cap.
            reply = await model.complete(seat.prompt, retry=kind != "flow")
        except SoulError as error:
            spent = error.reply if isinstance(error, NoAnswer) else None
            voice["error"] = str(error)
        else:
            spent = reply
            voice["text"] = limits.fit(reply.text, VOICE_CHARS)
            voice["cut_off"] = reply.cut_off or voice["text"] != reply.text
        if spent:
            voice.update(input_tokens=spent.input_tokens, output_tokens=spent.output_tokens)

    try:
        await asyncio.gather(*map(ask, seats, voices))
    finally:
        # Not in a thread: a cancelled consultation may have cost tokens too, and can await nothing more.
        home.voice_log.add(
            kind=kind,
            question=limits.clip(masked(question), 2_000),
            provider=model.config.provider,
            model=model.config.model,
            voices=[
                voice if "text" in voice else {"error": "Cancelled before it answered."} | voice for voice in voices
            ],
            input_tokens=sum(voice["input_tokens"] for voice in voices),
            output_tokens=sum(voice["output_tokens"] for voice in voices),
        )
    return voices
