"""The soul tool's actions."""

import asyncio

from soul_mcp import limits
from soul_mcp.config import Config
from soul_mcp.context import notification
from soul_mcp.exceptions import InvalidArgument, SoulProviderError
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model, fault
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask, masked
from soul_mcp.store.state import Json
from soul_mcp.voice import settings
from soul_mcp.voice.consultation import consult, present_seat
from soul_mcp.voice.flow import Flow
from soul_mcp.voice.material import gather

_GATE = "SOUL_FLOW_ENABLED"
_GATE_SHUT = f"Flow is off. Only the person can turn it on, by launching the server with {_GATE}=1."
_NO_MODEL = "No model is set up: the server was launched without SOUL_PROVIDER."
_SOURCE_CHARS = 200


class Voice:
    def __init__(self, home: Home, memory: Memory, config: Config) -> None:
        self._home = home
        self._memory = memory
        self._gate_open = config.flow_enabled
        self._model = Model(config.model) if config.model else None
        self._flow = (
            Flow(home, memory, self._model, config.flow_daily_calls) if self._gate_open and self._model else None
        )
        self._inbox = notification.Inbox(home)

    async def inquiry(self, question: str) -> Json:
        if not question.strip():
            raise InvalidArgument("inquiry is blank. Ask a question.")
        limits.check("inquiry", len(question), limits.QUERY_CHARS)
        present = await asyncio.to_thread(gather, self._home, self._memory, question)
        sources = [hit.row(_SOURCE_CHARS) for hit in present.memories]
        if self._model is None:
            return {
                "status": "disabled",
                "env_var": "SOUL_PROVIDER",
                "message": f"{_NO_MODEL} Do not retry: answer it yourself from `brief`, which is stored data.",
                "brief": limits.clip(masked(present.brief), limits.BODY_CHARS - limits.size(sources)),
                "sources": sources,
            }
        seat = present_seat(settings.load(self._home.settings), present, question)
        [voice] = await consult(self._home, self._model, "inquiry", question, [seat])
        if "error" in voice:
            raise SoulProviderError(voice["error"])
        return {"voice": voice["text"], "sources": sources} | ({"cut_off": True} if voice["cut_off"] else {})

    async def flow(self) -> Json:
        if self._flow is None or self._model is None:
            variable, why = ("SOUL_PROVIDER", _NO_MODEL) if self._gate_open else (_GATE, _GATE_SHUT)
            message = f"{why} Do not retry; `inquiry` is available."
            return {"status": "disabled", "enabled": False, "env_var": variable, "message": message}
        if problem := fault(self._model.config):
            raise SoulProviderError(problem)
        self._flow.start()
        return {"enabled": True, "message": "Started. Carry on: the voices arrive as `notification` on a later result."}

    async def finish(self) -> None:
        """Wait for a flow that this process started, for a caller that would otherwise exit under it."""
        if self._flow:
            await self._flow.finish()

    async def run(self) -> None:
        if self._flow and not self._home.writer.read_only:
            await self._flow.run()

    def touch(self) -> None:
        if self._flow:
            self._flow.touch()

    def configure(self, delay_seconds: float | None, consultation_past_count: int | None) -> Json:
        given = {"delay_seconds": delay_seconds, "consultation_past_count": consultation_past_count}
        changes = {key: value for key, value in given.items() if value is not None}
        if not changes:
            raise InvalidArgument("delay_seconds and consultation_past_count are both null. Give at least one.")
        old, new = (
            {key: getattr(state, key) for key in given} for state in settings.store(self._home.settings, changes)
        )
        note = {} if self._gate_open else {"env_var": _GATE, "message": f"Saved. {_GATE_SHUT}"}
        return {"old": old, "new": new, "flow_enabled": self._gate_open, **note}

    def voice(self, set: str | None, prompt: str | None) -> Json:
        secrets = 0
        if set is None and prompt is None:
            chosen = settings.load(self._home.settings)
        else:
            if prompt is not None:
                prompt, secrets = mask(prompt)
            chosen = settings.store(self._home.settings, {"voice": set, "voice_prompt": prompt})[1]
        result = {"current": chosen.voice, "available": settings.AVAILABLE, "prompt": chosen.instruction}
        return result | ({"secrets_masked": secrets} if secrets else {})

    def dismiss(self) -> Json:
        return {"dismissed": notification.dismiss(self._home)}

    def settings(self) -> Json:
        return {"settings": settings.inventory(settings.load(self._home.settings), self._gate_open)}

    def take_notification(self) -> Json | None:
        return self._inbox.take()
