"""The inner voice of one project: inquiries, the flow, and their settings."""

import asyncio
import time
from dataclasses import dataclass

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.service import Context
from soul_mcp.exceptions import SoulProviderError
from soul_mcp.memory.requests import require_text
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model
from soul_mcp.search import Hit
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask
from soul_mcp.store.state import DailyCap
from soul_mcp.voice import material, prompts, settings
from soul_mcp.voice.consultation import consult
from soul_mcp.voice.flow import Flow
from soul_mcp.voice.settings import Settings


@dataclass(frozen=True)
class Advice:
    """The answer to an inquiry. With no model, `text` is the brief that one would have been given."""

    text: str
    sources: list[Hit]
    observations: list[str]
    cut_off: bool = False


class Voice:
    def __init__(
        self, home: Home, memory: Memory, context: Context, model: Model | None, cap: DailyCap, flow_enabled: bool
    ) -> None:
        self._home = home
        self._memory = memory
        self._context = context
        self._model = model
        self.inbox = notification.Inbox(home)
        self.flow = Flow(home, memory, context, model, cap) if flow_enabled and model else None

    async def inquiry(self, question: str) -> Advice:
        require_text("inquiry", question, limits.QUERY_CHARS)
        instruction = (await asyncio.to_thread(self.settings)).instruction
        present = await asyncio.to_thread(material.gather, self._home, self._memory, self._context, question)
        if self._model is None:
            return Advice(prompts.brief(instruction, present), present.memories, present.observations)
        request = prompts.for_present_self(instruction, present, question)
        [answer] = await consult(self._home, self._model, "inquiry", question, [request])
        if answer.text is None:
            raise SoulProviderError(answer.error)
        return Advice(answer.text, present.memories, present.observations, answer.cut_off)

    def touch(self) -> None:
        """Note that the server has had a call, which puts off the next flow."""
        if self.flow:
            self.flow.last_call = time.time()

    def settings(self) -> Settings:
        return settings.load(self._home.settings)

    def configure(self, delay_seconds: float | None, consultation_past_count: int | None) -> tuple[Settings, Settings]:
        """The settings before and after. None keeps a value."""
        given = {"delay_seconds": delay_seconds, "consultation_past_count": consultation_past_count}
        return settings.store(self._home.settings, {key: value for key, value in given.items() if value is not None})

    def choose_voice(self, name: str, prompt: str | None) -> tuple[Settings, int]:
        """The new settings, and how many credentials were masked in the prompt."""
        prompt, secrets = (None, 0) if prompt is None else mask(prompt)
        _, chosen = settings.store(self._home.settings, {"voice": name, "voice_prompt": prompt})
        return chosen, secrets

    def dismiss(self) -> bool:
        """Clear the notification and silence the present observations. False if there was neither."""
        return notification.dismiss(self._home) | self._context.dismiss_observations()
