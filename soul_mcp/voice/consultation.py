"""Asking the voices at once, and logging what each was given and said."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.jobs.usage import Usage
from soul_mcp.providers.model import Model
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import masked
from soul_mcp.voice import log
from soul_mcp.voice.log import Answer, Consultation
from soul_mcp.voice.prompts import Request

_ANSWER_CHARS = 16_000
_LOGGED_QUESTION_CHARS = 2_000
# If another process holds the log's lock for longer, the answer goes out and the line is written afterwards.
_LOG_WAIT_SECONDS = 1.0
# The log has a thread of its own, so that writes waiting for its lock hold up no other work.
_log_writer = ThreadPoolExecutor(1, "soul-voice-log")


async def consult(home: Home, model: Model, kind: str, question: str, requests: list[Request | Answer]) -> list[Answer]:
    """One answer for each request. A voice that cannot be asked comes in as an Answer with its error."""
    answers = [request if isinstance(request, Answer) else _unanswered(request) for request in requests]

    async def ask(number: int, request: Request) -> None:
        try:
            # A flow does not retry, because each of its calls has to be counted against the daily cap.
            reply = await model.complete(request.prompt, retry=kind != "flow")
        except SoulError as error:
            answers[number] = replace(answers[number], error=str(error), usage=Usage.of(error))
        else:
            text = limits.fit(reply.text, _ANSWER_CHARS)
            cut_off = reply.cut_off or text != reply.text
            answers[number] = replace(answers[number], text=text, error=None, cut_off=cut_off, usage=Usage.of(reply))

    try:
        await asyncio.gather(*(ask(number, one) for number, one in enumerate(requests) if isinstance(one, Request)))
    finally:
        # A cancelled consultation may have cost tokens, so it is logged too.
        question = limits.clip(masked(question), _LOGGED_QUESTION_CHARS)
        done = Consultation(kind, datetime.now(), question, model.config.provider, model.config.model, answers)
        logged = _log_writer.submit(log.add, home, done)
    await asyncio.wait([asyncio.wrap_future(logged)], timeout=_LOG_WAIT_SECONDS)
    return answers


def _unanswered(request: Request) -> Answer:
    error = "Cancelled before it answered."
    return Answer(request.past_self, error=error, sources=request.sources, given=request.given)
