"""The inner voice of one project: inquiries, the flow, and their settings."""

import asyncio
import time

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.service import Context
from soul_mcp.exceptions import SoulProviderError
from soul_mcp.jobs.cap import DailyCap
from soul_mcp.jobs.runner import Runner
from soul_mcp.memory.requests import require_text
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model, fault
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask
from soul_mcp.store.state import Json
from soul_mcp.voice import material, prompts, settings
from soul_mcp.voice.consultation import consult
from soul_mcp.voice.flow import Flow
from soul_mcp.voice.results import FLOW_GATE, PROVIDER, Advice, Brief, Disabled
from soul_mcp.voice.settings import Settings


class Voice:
    def __init__(
        self, home: Home, memory: Memory, context: Context, model: Model | None, cap: DailyCap, flow_enabled: bool
    ) -> None:
        self._home = home
        self._memory = memory
        self._context = context
        self._model = model
        self._inbox = notification.Inbox(home)
        self.flow_enabled = flow_enabled
        self._flow = Flow(home, memory, context, model, cap) if flow_enabled and model else None
        self.flow_runner = Runner(self._flow, cap, home.failing("flow")) if self._flow else None

    async def inquiry(self, question: str) -> Advice | Brief:
        require_text("inquiry", question, limits.QUERY_CHARS)
        instruction = (await asyncio.to_thread(self.settings)).instruction
        present = await asyncio.to_thread(material.gather, self._home, self._memory, self._context, question)
        if self._model is None:
            return Brief(prompts.brief(instruction, present), present.memories, present.observations)
        request = prompts.for_present_self(instruction, present, question)
        [answer] = await consult(self._home, self._model, "inquiry", question, [request])
        if answer.text is None:
            raise SoulProviderError(answer.error)
        return Advice(answer.text, answer.cut_off, present.memories, present.observations)

    async def start_flow(self) -> Disabled | None:
        if self.flow_runner is None or self._model is None:
            return Disabled(PROVIDER if self.flow_enabled else FLOW_GATE)
        if problem := fault(self._model.config):
            raise SoulProviderError(problem)
        self._home.writer.require_writable()
        # Damaged settings are reported now, and not later in the notification.
        await asyncio.to_thread(self.settings)
        await self.flow_runner.start()
        return None

    async def finish(self) -> None:
        """Wait for a flow that this process started. A command calls this so as not to exit in the middle of one."""
        if self.flow_runner:
            await self.flow_runner.finish()

    def touch(self) -> None:
        """Note that the server has had a call, which puts off the next flow."""
        if self._flow:
            self._flow.last_call = time.time()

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

    def take_notification(self) -> Json | None:
        return self._inbox.take()
