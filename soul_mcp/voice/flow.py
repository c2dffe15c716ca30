"""The flow: a background job that consults the present and past selves, and leaves a notification."""

import asyncio
import time

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.service import Context
from soul_mcp.exceptions import SoulError
from soul_mcp.jobs import Activity, Failed, Job
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model
from soul_mcp.store.dates import parse_time
from soul_mcp.store.entries import stable_id
from soul_mcp.store.home import Home
from soul_mcp.store.state import DailyCap
from soul_mcp.voice import material, prompts, settings
from soul_mcp.voice.consultation import Answer, consult
from soul_mcp.voice.prompts import FLOW_QUESTION

# The last line of the activity log may be damaged, so a few are read.
_ACTIVITY_ROWS = 3


class Flow(Job):
    busy_message = "A flow is already running. Its voices will arrive as a notification."

    def __init__(self, home: Home, memory: Memory, context: Context, model: Model, cap: DailyCap) -> None:
        super().__init__(cap, home.failing("flow"), home.flow_state, home.flow_state.path.with_suffix(".lock"))
        self._home, self._memory, self._context, self._model = home, memory, context, model
        # When this server last had a call of any kind.
        self.last_call = time.time()

    async def start_now(self) -> None:
        """What would make it fail for certain is reported now, and not later in the notification."""
        self._model.require_usable()
        self._home.writer.require_writable()
        await asyncio.to_thread(settings.load, self._home.settings)
        await self.start()

    def activity(self) -> Activity | None:
        for row in reversed(self._home.activity.rows(_ACTIVITY_ROWS)):
            if when := parse_time(row.get("when")):
                delay = settings.load(self._home.settings).delay_seconds
                return Activity(stable_id(limits.to_json(row)), (self.last_call, when.timestamp()), delay)
        return None

    async def work(self) -> Failed | None:
        try:
            voices = await asyncio.to_thread(lambda: self._within_cap(self._voices()))
            answers = await consult(self._home, self._model, "flow", FLOW_QUESTION, voices)
        except SoulError as error:
            answers = [Answer(error=str(error))]
        await asyncio.to_thread(notification.publish, self._home, [answer.row() for answer in answers])
        if any(answer.text for answer in answers):
            return None
        return Failed(answers[0].error or "The model said nothing.", [one.usage for one in answers if one.prompt])

    def _voices(self) -> list[Answer]:
        """The present self, then the past selves, most relevant first."""
        chosen = settings.load(self._home.settings)
        present = material.gather(self._home, self._memory, self._context, None)
        voices = [prompts.for_present_self(chosen.instruction, present, FLOW_QUESTION)]
        count = chosen.consultation_past_count
        molts = self._memory.past_selves(present.topic, count + bool(present.own_molt)) if count else []
        for path in [path for path in molts if path != present.own_molt][:count]:
            try:
                voices.append(prompts.for_past_self(chosen.instruction, self._context.journal.read(path), present))
            except SoulError as error:
                voices.append(Answer(path, error=str(error)))
        return voices

    def _within_cap(self, voices: list[Answer]) -> list[Answer]:
        """Reserve the calls. The voices for which none is left become errors."""
        wanted = [voice for voice in voices if voice.prompt]
        left_out = wanted[self._cap.reserve(len(wanted)) :]
        spent = str(self._cap.spent_error())
        return [Answer(voice.past_self, error=spent) if voice in left_out else voice for voice in voices]
