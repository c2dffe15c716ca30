"""The flow: a background job that consults the present and past selves, and leaves a notification."""

import asyncio
import time

from soul_mcp import limits
from soul_mcp.context import notification
from soul_mcp.context.service import Context
from soul_mcp.exceptions import SoulError
from soul_mcp.jobs.cap import DailyCap
from soul_mcp.jobs.runner import Activity, Failed
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model
from soul_mcp.store.dates import parse_time
from soul_mcp.store.entries import stable_id
from soul_mcp.store.home import Home
from soul_mcp.voice import material, prompts, settings
from soul_mcp.voice.consultation import consult
from soul_mcp.voice.log import Answer
from soul_mcp.voice.prompts import FLOW_QUESTION, Request

# The last line of the activity log may be damaged, so a few are read.
_ACTIVITY_ROWS = 3


class Flow:
    busy_message = "A flow is already running. Its voices will arrive as a notification."

    def __init__(self, home: Home, memory: Memory, context: Context, model: Model, cap: DailyCap) -> None:
        self._home = home
        self._memory = memory
        self._context = context
        self._model = model
        self._cap = cap
        self.state = home.flow_state
        self.lock = home.flow_state.path.with_suffix(".lock")
        # When this server last had a call of any kind.
        self.last_call = time.time()

    def activity(self) -> Activity | None:
        for row in reversed(self._home.activity.rows(_ACTIVITY_ROWS)):
            if when := parse_time(row.get("when")):
                delay = settings.load(self._home.settings).delay_seconds
                return Activity(stable_id(limits.to_json(row)), (self.last_call, when.timestamp()), delay)
        return None

    async def work(self) -> Failed | None:
        requests: list[Request | Answer] = []
        try:
            requests = await asyncio.to_thread(lambda: self._within_cap(self._requests()))
            answers = await consult(self._home, self._model, "flow", FLOW_QUESTION, requests)
        except SoulError as error:
            answers = [Answer(error=str(error))]
        await asyncio.to_thread(notification.publish, self._home, [answer.row() for answer in answers])
        if any(answer.text for answer in answers):
            return None
        calls = [answer.usage for answer, asked in zip(answers, requests, strict=False) if isinstance(asked, Request)]
        return Failed(answers[0].error or "The model said nothing.", calls)

    def _requests(self) -> list[Request | Answer]:
        """The present self, then the past selves, most relevant first."""
        chosen = settings.load(self._home.settings)
        present = material.gather(self._home, self._memory, self._context, None)
        requests: list[Request | Answer] = [prompts.for_present_self(chosen.instruction, present, FLOW_QUESTION)]
        count = chosen.consultation_past_count
        molts = self._memory.past_selves(present.topic, count + bool(present.own_molt)) if count else []
        for path in [path for path in molts if path != present.own_molt][:count]:
            try:
                requests.append(prompts.for_past_self(chosen.instruction, self._context.journal.read(path), present))
            except SoulError as error:
                requests.append(Answer(path, error=str(error)))
        return requests

    def _within_cap(self, requests: list[Request | Answer]) -> list[Request | Answer]:
        """Reserve the calls. The requests for which none is left become errors."""
        wanted = [request for request in requests if isinstance(request, Request)]
        left_out = wanted[self._cap.reserve(len(wanted)) :]
        spent = str(self._cap.spent_error())
        return [Answer(request.past_self, error=spent) if request in left_out else request for request in requests]
