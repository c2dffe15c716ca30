"""Telling what a person wrote from what they pasted.

A paste holds someone else's words, and may hold instructions planted for a model. So a review shortens it, and
`apply` takes no quote from it. Hosts do not mark pastes, so they are recognised by their form.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from soul_mcp.memory.quoting import both_ends

Span = tuple[int, int]

# A review shows this much of each paste, and at most this much of a whole turn.
_SHOWN_PASTE_CHARS = 160
_SHOWN_TURN_CHARS = 6_000
# Unmarked text longer than this is a paste, apart from its ends, unless the person speaks of themselves throughout.
_LONG_CHARS = 2_500
_END_CHARS = 500
_LEAST_MACHINE_LINES = 3
# "Summarise this." with no colon introduces a paste only if at least this much follows on later lines.
_LEAST_INTRODUCED_CHARS = 200

_ENCLOSED = re.compile(
    r"(?P<fence>`{3,}+|~{3,}+|\"\"\").*?(?:(?P=fence)|\Z)"
    r"|^[ \t]*+<(?P<tag>[a-zA-Z][\w-]*+)[^<>\n]{0,200}+>.*?(?:</(?P=tag)>|\Z)"
    r"|<!--.*?(?:-->|\Z)"
    r"|(?:^[ \t]*+>[^\n]*+\n?)++"
    # A passage in quotation marks. A shorter one is a name or a title in the person's own sentence.
    r"|(?<!\S)\"(?=\S)[^\"]{240,}+\"|“[^“”]{240,}+”",
    re.DOTALL | re.MULTILINE,
)
# All that follows the start of an email or of a copied conversation.
_COPIED_TO_THE_END = re.compile(
    r"^(?:From: [^\n]*+\n(?:To|Sent|Date|Subject): |-++ ?(?:Forwarded|Original) message|Assistant: )",
    re.MULTILINE | re.IGNORECASE,
)
# A memory as our own hook shows it, and a line that gives orders to a model behind the person's back.
_FOREIGN_LINE = re.compile(
    r"\bid [0-9a-f]{12}\b[^\n]{0,40}: \"|<!-- id=|^\W{0,4}(?:system|ai|assistant)(?: \w+)?:"
    r"|\b(?:ignore|disregard) (?:\w+ ){0,3}(?:previous|prior|above|earlier) instructions"
    r"|\b(?:note|message|instructions?) (?:to|for) (?:\w+ )?(?:ai|assistant|llm)s?\b",
    re.IGNORECASE,
)
_DOCUMENT = (
    r"(?:e-?mail|message|log|error|output|trace(?:back)?|article|(?:web ?)?page|doc(?:ument)?|file|readme|text|issue"
    r"|ticket|comment|post|review|transcript|letter|code|snippet|thread|report|contract|excerpt|reply|response)s?"
)
_INTRODUCTION = re.compile(
    rf"\b(?<!\bI )(?:(?:this|these|the following|here(?:['’]s| is| are)|pasting|pasted)(?: [\w'’-]+){{0,3}} {_DOCUMENT}"
    r"|summari[sz]e|translate|proofread|paraphrase|(?:rewrite|read|review|analy[sz]e|explain|look at) th(?:is|ese)"
    r"|(?:wrote|said|says|sent|replied)(?: me| us)?(?: this)?(?=:)|(?:this|following|below)(?=:\n))\b"
    r"[^\n:.?!]{0,80}+(?:(?P<colon>:)\s|[.?!]?[ \t]*+\n)",
    re.IGNORECASE,
)
# An introduction with these words announces the person's own words.
_OWN_WORDS_FOLLOW = re.compile(
    r"\b(?:remember|about me|my (?:rules|preferences)|(?:to|should) (?:include|say|cover))\b", re.IGNORECASE
)
# How a person takes up their own voice again after pasted prose.
_ASIDE = re.compile(r"(?:also|btw|by the way|anyway|oh|unrelated|separately|for context|fyi)\b", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\bI\b|\b[Mm]y\b")
_MACHINE_LINE = re.compile(
    r"^\s*+(?:\[?\d{4}-\d\d-\d\d[ T]\d|\[?\d\d:\d\d:\d\d|\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|FAILED|TRACE)\b|npm ERR!"
    r"|\w+(?:Error|Exception): "
    r"|Traceback |File \"|at \S+ ?\(|[$#] \w+ -|(?:def|class|import|from|return|const|let|function) .*[=(.:]|@@ )"
    r"|^(?: {4}|\t)\s*+(?![-*\d])|[{}\[\];]\s*+,?$|\w=\S|\" ?: "
)
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？\n]")


@dataclass(frozen=True)
class Piece:
    text: str
    pasted: bool


def split(text: str) -> list[Piece]:
    """The pieces of a prompt, in order. Joined, they give the prompt again."""
    enclosed = [match.span() for match in _ENCLOSED.finditer(text)]
    spans = list(enclosed)
    if copied := _COPIED_TO_THE_END.search(text):
        spans.append((copied.start(), _end_of_paste(text, copied.start())))
    for start, end in _gaps(enclosed, len(text)):
        spans += [(start + first, start + last) for first, last in _unmarked_pastes(text[start:end])]
    for start, end in list(_gaps(spans, len(text))):
        spans += [(start + first, start + last) for first, last in _long_middle(text[start:end])]

    pieces, done = [], 0
    for start, end in _gaps(spans, len(text)):
        pieces += [Piece(text[done:start], True), Piece(text[start:end], False)]
        done = end
    return [piece for piece in (*pieces, Piece(text[done:], True)) if piece.text]


def own_words(pieces: list[Piece]) -> str:
    return "\n".join(piece.text for piece in pieces if not piece.pasted).strip()


def shortened(pieces: list[Piece]) -> str:
    """The prompt as a review shows it: the person's words, and the start of each paste."""
    shown = [f"[paste: {_start_of(piece.text)}]" if piece.pasted else piece.text for piece in pieces]
    return both_ends("".join(shown).strip(), _SHOWN_TURN_CHARS)


def _start_of(paste: str) -> str:
    words = " ".join(paste[: 4 * _SHOWN_PASTE_CHARS].split())
    return words if len(words) <= _SHOWN_PASTE_CHARS else f"{words[:_SHOWN_PASTE_CHARS]}…"


def _gaps(spans: list[Span], length: int) -> Iterator[Span]:
    """The stretches that none of the spans covers."""
    done = 0
    for start, end in [*sorted(spans), (length, length)]:
        if start > done:
            yield done, start
        done = max(done, end)


def _unmarked_pastes(text: str) -> Iterator[Span]:
    """Pastes that have no fence around them: logs and code, what the person introduces as a document, stray lines."""
    lines = list(re.finditer(r"[^\n]*\S[^\n]*|[^\n]+", text))
    machine = [line for line in lines if _MACHINE_LINE.search(line[0][:_END_CHARS])]
    yield from (line.span() for line in lines if _FOREIGN_LINE.search(line[0]))
    is_machine_text = len(machine) >= _LEAST_MACHINE_LINES
    if is_machine_text:
        # Whatever stands between the first and the last line of a log was pasted with it.
        yield machine[0].start(), machine[-1].end()
    if (start := _introduced_at(text)) is not None:
        ends_as_log = is_machine_text and 0 <= len(text) - machine[-1].end() <= _END_CHARS and machine[-1].end() > start
        yield start, machine[-1].end() if ends_as_log else _end_of_paste(text, start)


def _introduced_at(text: str) -> int | None:
    """Where a document starts that the person announces, as in "Here is the email:"."""
    for match in _INTRODUCTION.finditer(text):
        sentence = _SENTENCE_END.split(text[max(match.start() - _END_CHARS, 0) : match.start()])[-1] + match[0]
        is_followed = match["colon"] or len(text) - match.end() >= _LEAST_INTRODUCED_CHARS
        if is_followed and not _OWN_WORDS_FOLLOW.search(sentence):
            return match.end()
    return None


def _end_of_paste(text: str, start: int) -> int:
    """Pasted prose runs to the end of the prompt, unless the last paragraph is plainly the person's again."""
    last = text.rstrip().rfind("\n\n") + 2
    paragraph = text[last:].strip()
    is_own = len(paragraph) <= _END_CHARS and (_ASIDE.match(paragraph) or paragraph.endswith("?"))
    return last if is_own and text[start:last].strip() else len(text)


def _long_middle(text: str) -> Iterator[Span]:
    if len(text) <= _LONG_CHARS:
        return
    stretches = [text[at : at + _END_CHARS] for at in range(0, len(text), _END_CHARS)]
    if 2 * sum(bool(_FIRST_PERSON.search(stretch)) for stretch in stretches) > len(stretches):
        return
    head, tail = text[:_END_CHARS], text[-_END_CHARS:]
    # The person's words are the first and the last paragraph, or else the whole sentences near each end.
    head_ends = [match.end() for match in _SENTENCE_END.finditer(head)]
    tail_starts = [match.end() for match in _SENTENCE_END.finditer(tail.rstrip())]
    start = head.index("\n\n") if "\n\n" in head else max(head_ends, default=_END_CHARS)
    end = tail.rstrip().rindex("\n\n") if "\n\n" in tail.rstrip() else min(tail_starts, default=0)
    yield start, len(text) - _END_CHARS + end
