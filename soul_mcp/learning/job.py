"""Learning as a background job: once a conversation has gone quiet, the provider's model reviews it."""

import asyncio
import itertools
from pathlib import Path

from soul_mcp.jobs.cap import DailyCap
from soul_mcp.jobs.runner import Activity, Failed
from soul_mcp.learning.runs import plan_calls, review_all
from soul_mcp.learning.service import Learning
from soul_mcp.memory.record import Record
from soul_mcp.providers.model import Model
from soul_mcp.store.home import Home
from soul_mcp.store.state import Document
from soul_mcp.voice import settings

BUSY_MESSAGE = "Another process is learning in this home. Try again when it is done."
# A server ends with its host, so learning does not wait for the flow's whole delay, which is 30 minutes by default.
_LONGEST_QUIET_SECONDS = 600


def lock_of(home: Home) -> Path:
    """One lock for the home, since every project's run also covers the shared conversations."""
    return home.root / ".state" / "learning" / "run.lock"


class LearningJob:
    busy_message = BUSY_MESSAGE

    def __init__(self, home: Home, record: Record, learning: Learning, model: Model, cap: DailyCap) -> None:
        self._home, self._record, self._learning, self._model, self._cap = home, record, learning, model, cap
        self.lock = lock_of(home)
        self.state = Document(home.writer, self.lock.with_name(f"run-{home.project_name or 'shared'}.json"))

    def activity(self) -> Activity | None:
        newest = self._record.newest_turn()
        if newest is None:
            return None
        turn_id, when = newest
        quiet_seconds = min(settings.load(self._home.settings).delay_seconds, _LONGEST_QUIET_SECONDS)
        return Activity(turn_id, (when.timestamp(),), quiet_seconds)

    async def work(self) -> Failed | None:
        plan = plan_calls(self._learning, "conversations", in_background=True)
        batches = await asyncio.to_thread(lambda: list(itertools.islice(plan, self._cap.calls - self._cap.used())))
        calls = [reviewed async for reviewed in review_all(self._learning, self._model, batches, self._cap)]
        # One batch that fails among others that succeed is no reason to slow the job down.
        if not calls or not all(call.error for call in calls):
            return None
        return Failed(str(calls[-1].error), [call.usage for call in calls])
