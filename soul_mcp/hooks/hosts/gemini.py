"""The events of Gemini CLI."""

from dataclasses import replace
from typing import ClassVar

from soul_mcp.hooks.event import Event, HostProtocol, Kind, Payload

# How the summary that takes the place of the older turns begins, in a row of the transcript.
_SUMMARY_START = b"<state_snapshot>"
_SUMMARY_END = b"</state_snapshot>"


class Gemini(HostProtocol):
    name = "gemini"
    # PreCompress is of no use: it fires before every request to the model, whether or not anything is compressed.
    events: ClassVar = {"SessionStart": Kind.START, "BeforeAgent": Kind.PROMPT, "AfterAgent": Kind.ANSWER}
    answer_field = "prompt_response"
    # Gemini CLI drops the hook's opening context when it resumes a conversation, so that is a start like any other.
    sources: ClassVar = {}

    def read(self, payload: Payload) -> Event | None:
        event = super().read(payload)
        if event is None or event.kind is Kind.ANSWER:
            return event
        return replace(event, last_compaction=_last_summary(payload.transcript_tail()))

    def text(self, kind: Kind, payload: Payload) -> str:
        text = super().text(kind, payload)
        return "" if text == "[no response text]" else text


def _last_summary(transcript: bytes) -> str:
    before_end, found, _ = transcript.rpartition(_SUMMARY_END)
    _, started, summary = before_end.rpartition(_SUMMARY_START)
    return summary.decode(errors="replace") if found and started else ""
