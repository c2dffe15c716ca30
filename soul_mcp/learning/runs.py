"""Having the provider's model review batches: for `soul-mcp learn`, and as a job once a conversation has gone quiet."""

import asyncio
import itertools
import json
import math
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from soul_mcp import limits
from soul_mcp.exceptions import InvalidArgument, SoulError, SoulProviderError, TooLarge
from soul_mcp.jobs import Activity, Failed, Job
from soul_mcp.learning.changes import Change
from soul_mcp.learning.review import Review, Source
from soul_mcp.learning.service import INDEX_SECONDS, VIA, Learning
from soul_mcp.learning.state import FOLDER
from soul_mcp.memory.record import Record
from soul_mcp.providers.base import NoAnswer, Prompt, Reply, Usage, usage_of
from soul_mcp.providers.model import Model
from soul_mcp.store.author import Author, acting_as
from soul_mcp.store.home import Home
from soul_mcp.store.state import Counts, DailyCap, Document, Json
from soul_mcp.voice import settings

# With its memories, the guidance and the reply, a batch of this size fits a local model's 8,000 tokens.
BATCH_CHARS = 8_000
_AUTHOR = Author(VIA, "Learned from earlier conversations.")
_MOST_FAILURES_IN_A_ROW = 3
BUSY_MESSAGE = "Another process is learning in this home. Try again when it is done."
# A server ends with its host, so learning does not wait for the flow's whole delay, which is 30 minutes by default.
_LONGEST_QUIET_SECONDS = 600
# The provider's model has no tool to call, so its reply takes the place of `apply`.
_FOR_PROVIDER = """\
You keep an assistant's memory of one person. You are given a review, as JSON. You have no tools: where the guidance \
below says to call `apply`, reply with JSON and nothing else, in the form {"changes": [{"text": "...", ...}]}."""
_TEXT = {"type": "string"}
_CHANGES = TypeAdapter(list[Change])


@dataclass(frozen=True)
class Reviewed:
    """What came of one call. If there is an `error`, nothing was stored and the turns still wait."""

    batch: str
    usage: Usage
    ids: list[str]
    error: SoulError | None = None


def plan_calls(learning: Learning, source: Source, in_background: bool) -> Iterator[Review]:
    """The batches for the provider's model. What keeps failing comes last, so that it holds up nothing else.

    A background run leaves out what was refused twice. Those turns wait for an agent, or for `soul-mcp learn`.
    """
    failed = _repeated(learning.call_log.failed)
    last = failed - _repeated(learning.call_log.refused) if in_background else failed
    index_seconds = INDEX_SECONDS if in_background else math.inf
    yield from learning.plan(source, BATCH_CHARS, index_seconds, lambda one: one not in failed)
    if last:
        yield from learning.plan(source, BATCH_CHARS, index_seconds, lambda one: one in last)


def _repeated(counts: Counts) -> set[str]:
    return {one for one, times in counts.read().items() if times > 1}


async def review_all(
    learning: Learning, model: Model, plan: Iterable[Review], cap: DailyCap | None = None
) -> AsyncIterator[Reviewed]:
    """One call for each batch, and no retry. It stops early if the endpoint fails or too many replies are refused."""
    failures = 0
    for planned in plan:
        review = await asyncio.to_thread(learning.open, planned, BATCH_CHARS // 2, with_profile=True)
        if cap:
            await asyncio.to_thread(cap.reserve, 1)
        reply: Reply | SoulError
        try:
            reply = await model.complete(_prompt(review), retry=False)
        except SoulError as error:
            reply = error
        reviewed = await asyncio.to_thread(_apply_and_log, learning, review, reply)
        yield reviewed
        failures = failures + 1 if reviewed.error else 0
        if not _has_answered(reply) or failures >= _MOST_FAILURES_IN_A_ROW:
            return


def _apply_and_log(learning: Learning, review: Review, reply: Reply | SoulError) -> Reviewed:
    reviewed = Reviewed(review.batch or "", usage_of(reply), [])
    try:
        if isinstance(reply, SoulError):
            raise reply
        with acting_as(_AUTHOR):
            reviewed = replace(reviewed, ids=learning.apply(reviewed.batch, _changes_in(reply, review)).ids)
    except (InvalidArgument, TooLarge) as error:
        reviewed = replace(reviewed, error=SoulProviderError(f"The model's reply broke a rule. {error}"))
    except SoulError as error:
        reviewed = replace(reviewed, error=error)
    learning.call_log.add(reviewed.batch, reviewed.usage, reviewed.error.code if reviewed.error else None)
    if isinstance(reviewed.error, SoulProviderError):
        learning.call_log.failed.add(review.covered)
        if _has_answered(reply):
            learning.call_log.refused.add(review.covered)
    return reviewed


def _has_answered(reply: Reply | SoulError) -> bool:
    """A model that declines or says nothing has answered too. The next batch may fare better."""
    return isinstance(reply, Reply | NoAnswer)


def _prompt(review: Review) -> Prompt:
    # The quote comes before the fact, so that the model writes the fact from its evidence.
    evidence = {"source": _TEXT, "quote": _TEXT} if review.turns else {}
    optional_text, ids = {"type": ["string", "null"]}, {"type": "array", "items": _TEXT}
    flag = {"type": "boolean"}
    of_turns = {"due": optional_text, "open": flag, "until": optional_text, "done": ids, "finding": flag}
    change = {
        **evidence,
        "text": _TEXT,
        "replaces": ids,
        "shared": flag,
        "always": {"type": ["boolean", "null"]},
        **(of_turns if review.turns else {}),
    }
    schema = _object({"changes": {"type": "array", "items": _object(change)}})
    system = f"{_FOR_PROVIDER}\n\n{review.guidance}"
    return Prompt(system, (("user", limits.to_json(review.material())),), schema)


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _changes_in(reply: Reply, review: Review) -> list[Change]:
    if reply.cut_off:
        raise SoulProviderError("The model's reply was cut off. Raise SOUL_MAX_TOKENS, or choose another SOUL_MODEL.")
    # An endpoint that cannot enforce a schema may put a code fence or a sentence around the JSON.
    document = reply.text[reply.text.find("{") : reply.text.rfind("}") + 1]
    try:
        changes = _CHANGES.validate_python(json.loads(document)["changes"])
    except (ValueError, KeyError, RecursionError):
        raise SoulProviderError("The model's reply is not a list of changes. Choose another SOUL_MODEL.") from None
    # The schema makes the model answer the flags every time, so a "false" is taken as no opinion. The exception is
    # `always` in tidying, where "false" is how an entry leaves the profile.
    return [
        replace(
            change,
            shared=change.shared or None,
            open=change.open or None,
            always=(change.always or None) if review.turns else change.always,
        )
        for change in changes
    ]


def lock_of(home: Home) -> Path:
    """One lock for the home, since every project's run also covers the shared conversations."""
    return home.root / FOLDER / "run.lock"


class LearningJob(Job):
    busy_message = BUSY_MESSAGE

    def __init__(self, home: Home, record: Record, learning: Learning, model: Model, cap: DailyCap) -> None:
        state = Document(home.writer, lock_of(home).with_name(f"run-{home.project_name or 'shared'}.json"))
        super().__init__(cap, home.failing("learning"), state, lock_of(home))
        self._home, self._record, self._learning, self._model = home, record, learning, model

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
