"""Telling what a person wrote from what they pasted.

A paste holds someone else's words, and may hold instructions planted for a model. So a review shortens it, and
`apply` takes no quote from it. Hosts do not mark pastes, so they are recognised by their form.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from soul_mcp.memory.quoting import both_ends
from soul_mcp.search import english_talk

Span = tuple[int, int]

# A review shows this much of each paste, and at most this much of a whole turn.
_SHOWN_PASTE_CHARS = 160
_SHOWN_TURN_CHARS = 6_000
# Unmarked text longer than this is a paste, apart from its ends, unless the person speaks of themselves throughout.
_LONG_CHARS = 2_500
# Running prose with no word of the person's is a paste from this length on.
_LONG_PROSE_CHARS = 1_200
_END_CHARS = 500
_LEAST_MACHINE_LINES = 3
# "Look at this." with no colon introduces a paste only if at least this much follows on later lines.
_LEAST_INTRODUCED_CHARS = 200
# Fewer words than this in quotation marks are a name or a term in the person's own sentence.
_LEAST_QUOTED_WORDS = 4
# A passage of this length in quotation marks is a paste wherever it stands.
_LONG_QUOTATION_CHARS = 240


def _wording(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


_ENCLOSED = re.compile(
    r"(?P<fence>`{3,}+|~{3,}+|\"\"\"|\'\'\').*?(?:(?P=fence)|\Z)"
    r"|^(?P<rule>-{3,}+|={3,}+)\r?\n.*?^(?P=rule)\r?$"
    rf"|(?:^[ \t]*+<|<(?={english_talk.DOCUMENT}>))(?P<tag>[a-zA-Z][\w-]*+)[^<>\n]{{0,200}}+>.*?(?:</(?P=tag)>|\Z)"
    r"|<!--.*?(?:-->|\Z)"
    r"|(?:^[ \t]*+>[^\n]*+\n?)++",
    re.DOTALL | re.MULTILINE,
)
_QUOTATION = re.compile(
    r"(?<!\S)\"(?=\S)[^\"]++\"|“[^“”]++”|„[^„“”]++[“”]|«[^«»]++»|(?<!\S)['‘](?=\S)(?:[^'‘’\n]|\b['’]\b)++['’]"
)
# A memory as our own hook shows it, and a line that can only come from a log.
_FOREIGN_LINE = re.compile(
    r"\bid [0-9a-f]{12}\b[^\n]{0,40}: \"|<!-- id=|^\W{0,4}(?:\d[\d:.,/TZ +-]{7,32}\W{0,3})?"
    r"(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|TRACE)\b(?!: [^\n]*\b(?:I|my|we)\b)|^npm (?:ERR|WARN)"
)
_MACHINE_LINE = re.compile(
    r"^\s*+(?:\[?\d{4}[-/]\d\d[-/]\d\d[ T]\d|(?:\[|\w{3} +\d+ )?\d\d:\d\d:\d\d|\[\d\d?:\d\d|\d+(?:\.\d+){3} "
    r"|\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|FAILED|TRACE)\b|npm ERR!|(?:error|warning|fatal): |Step \d+/\d|exit code \d|"
    r"\w+(?:Error|Exception): "
    r"|Traceback |File \"|at \S+ ?\(|[$#] \w+ -|(?:def|class|import|from|return|const|let|function) .*[=(.:]|@@ )"
    r"|^(?: {4}|\t)\s*+(?![-*\d])|[{}\[\];]\s*+,?$|\w=\S|\" ?: "
)
_LIST_ITEM_OR_CODE = re.compile(r"^[ \t]*+(?:[-*]|\d+[.)]) |`", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？\n]")
_SENTENCE_START = re.compile(r"(?<=[.!?]\s)|(?<=[。！？])")
_PARAGRAPH = re.compile(r"(?:[^\S\n]*+\S[^\n]*+\n?)++|(?:[^\S\n]*+\n)++|[^\n]++")

_INTRODUCTION = _wording(
    rf"(?:\b(?:{english_talk.INTRODUCTION})(?!\w)|{english_talk.UNSPACED_INTRODUCTION})"
    r"[^\n:：.?!]{0,80}+(?:(?P<colon>:\s|：)|[.?!]?[^\S\n]*+\n)"
)
_ASKS_TO_READ = _wording(english_talk.ASKS_TO_READ)
_ASKS_ABOUT_ABOVE = _wording(english_talk.ASKS_ABOUT_ABOVE)
_OWN_WORDS_FOLLOW = _wording(english_talk.OWN_WORDS_FOLLOW)
_REPORTS_SPEECH = _wording(english_talk.REPORTS_SPEECH)
_STARTS_A_COPY = _wording(english_talk.STARTS_A_COPY)
_GREETING = _wording(english_talk.GREETING)
_SIGN_OFF = _wording(english_talk.SIGN_OFF)
_PAGE_LINE = _wording(english_talk.PAGE_LINE)
_ADDRESSES_A_MODEL = _wording(english_talk.ADDRESSES_A_MODEL)
_FIRST_PERSON = _wording(english_talk.FIRST_PERSON)
_OWN_VOICE = _wording(english_talk.OWN_VOICE)
_ASKS_TO_REMEMBER = _wording(english_talk.ASKS_TO_REMEMBER)
_ASIDE = _wording(english_talk.ASIDE)


@dataclass(frozen=True)
class Piece:
    text: str
    pasted: bool


def split(text: str) -> list[Piece]:
    """The pieces of a prompt, in order. Joined, they give the prompt again."""
    spans = [match.span() for match in _ENCLOSED.finditer(text)]
    # A request beside a fenced block is about that block.
    asked_about = [] if spans else list(_text_above_a_request(text))
    for start, end in list(_gaps(spans, len(text))):
        for find in (_quotations, _letters, _pages, _unmarked_pastes):
            spans += [(start + first, start + last) for first, last in find(text[start:end])]
    spans += asked_about
    if copied := _STARTS_A_COPY.search(text):
        spans.append((copied.start(), _end_of_paste(text, copied.start())))
    for start, end in list(_gaps(spans, len(text))):
        spans += [(start + first, start + last) for first, last in _long_text(text[start:end])]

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


def _sounds_own(text: str) -> bool:
    """Whether a few words next to a paste are the person speaking, and not a line of the paste."""
    return len(text) <= _END_CHARS and (text.rstrip().endswith(("?", "？", ":")) or bool(_OWN_VOICE.search(text)))


def _quotations(text: str) -> Iterator[Span]:
    """Passages in quotation marks that are long, are reported as someone's words, or are a sentence by themselves."""
    for match in _QUOTATION.finditer(text):
        words, before = match[0][1:-1].strip(), text[max(match.start() - _SHOWN_PASTE_CHARS, 0) : match.start()]
        if len(words) < _LONG_QUOTATION_CHARS and len(words.split()) < _LEAST_QUOTED_WORDS:
            continue
        stands_alone = not _SENTENCE_END.split(before)[-1].strip() and words.endswith((".", "!"))
        if len(words) >= _LONG_QUOTATION_CHARS or stands_alone or _REPORTS_SPEECH.search(before):
            yield match.span()


def _letters(text: str) -> Iterator[Span]:
    """An email without its headers has a greeting, and further down a signature."""
    if (greeting := _GREETING.search(text)) and (sign_off := _SIGN_OFF.search(text, greeting.end())):
        yield greeting.start(), _end_of_paste(text, sign_off.start())


def _pages(text: str) -> Iterator[Span]:
    """The span of a pasted web page or README: the whole text, except the person's own words above and below it."""
    # A titled text with a question below it is a document that the person asks about.
    asks_about_title = text.startswith("# ") and text.rstrip().endswith("?") and not _FIRST_PERSON.search(text)
    if asks_about_title:
        yield 0, _end_of_paste(text, 0)
    elif marks := list(_PAGE_LINE.finditer(text)):
        first_line = text[: marks[0].start()].partition("\n")[0]
        is_own = "\n" in text[: marks[0].start()] and not first_line.startswith("#") and _sounds_own(first_line)
        yield len(first_line) if is_own else 0, _end_of_paste(text, marks[-1].start(), any_remark=True)


def _text_above_a_request(text: str) -> Iterator[Span]:
    """What comes before a last line such as "Summarise the above"."""
    above, _, request = text.rstrip().rpartition("\n")
    is_request = len(request) <= _END_CHARS and _ASKS_ABOUT_ABOVE.search(request)
    # If the text has a paste of another form, the request is about that.
    if is_request and _introduced_at(text) is None and not _STARTS_A_COPY.search(text):
        yield 0, len(above)


def _unmarked_pastes(text: str) -> Iterator[Span]:
    """Pastes that have no fence around them: logs and code, what the person introduces as a document, stray lines."""
    lines = list(re.finditer(r"[^\n]+", text))
    yield from (line.span() for line in lines if _FOREIGN_LINE.search(line[0]))
    for paragraph in _PARAGRAPH.finditer(text):
        if order := _ADDRESSES_A_MODEL.search(paragraph[0]):
            yield paragraph.start() + paragraph[0].rfind("\n", 0, order.start()) + 1, paragraph.end()
    machine = [line for line in lines if _MACHINE_LINE.search(line[0][:_END_CHARS])]
    log_end = 0
    if len(machine) >= _LEAST_MACHINE_LINES:
        # Whatever stands between the first and the last line of a log was pasted with it, and so was a line that
        # follows with no gap, unless it is plainly the person's.
        rest = re.split(r"\n\r?\n", text[machine[-1].end() :], maxsplit=1)[0]
        log_end = machine[-1].end() + (0 if _sounds_own(rest) else len(rest))
        yield machine[0].start(), log_end
    if (start := _introduced_at(text)) is not None:
        ends_as_log = log_end > start and len(text) - log_end <= _END_CHARS
        yield start, log_end if ends_as_log else _end_of_paste(text, start)


def _introduced_at(text: str) -> int | None:
    """Where a document starts that the person announces, as in "Here is the email:"."""
    for match in _INTRODUCTION.finditer(text):
        sentence = _SENTENCE_END.split(text[max(match.start() - _END_CHARS, 0) : match.start()])[-1] + match[0]
        following = text[match.end() : match.end() + _LEAST_INTRODUCED_CHARS]
        is_long = len(following) == _LEAST_INTRODUCED_CHARS
        is_short_paste = following.strip() and _ASKS_TO_READ.search(match[0]) and not _FIRST_PERSON.search(following)
        if (match["colon"] or is_long or is_short_paste) and not _OWN_WORDS_FOLLOW.search(sentence):
            return match.end()
    return None


def _end_of_paste(text: str, start: int, any_remark: bool = False) -> int:
    """Pasted prose runs to the end of the prompt, unless the last paragraph is plainly the person's again."""
    breaks = [match.end() for match in re.finditer(r"\n\r?\n", text.rstrip())]
    last = max(breaks, default=0)
    paragraph = text[last:].strip()
    takes_over = _ASIDE.match(paragraph) or paragraph.endswith("?") or _ASKS_ABOUT_ABOVE.search(paragraph)
    speaks = takes_over or (any_remark and _FIRST_PERSON.search(paragraph))
    if _ASKS_TO_REMEMBER.search(paragraph):
        return len(text)
    return last if speaks and _sounds_own(paragraph) and text[start:last].strip() else len(text)


def _long_text(text: str) -> Iterator[Span]:
    """A long text that is not about the person, apart from what they plainly say at either end of it."""
    is_typed = _LIST_ITEM_OR_CODE.search(text) or _FIRST_PERSON.search(text[_END_CHARS // 2 : -_END_CHARS // 2])
    if len(text) <= (_LONG_CHARS if is_typed else _LONG_PROSE_CHARS):
        return
    stretches = [text[at : at + _END_CHARS] for at in range(0, len(text), _END_CHARS)]
    if 2 * sum(bool(_FIRST_PERSON.search(stretch)) for stretch in stretches) > len(stretches):
        return
    parts = _PARAGRAPH.findall(text)
    if len(parts[0]) > _END_CHARS:
        parts[:1] = _SENTENCE_START.split(parts[0])
    if len(parts[-1]) > _END_CHARS:
        parts[-1:] = _SENTENCE_START.split(parts[-1])
    yield _own_length(parts), len(text) - _own_length(parts[::-1])


def _own_length(parts: list[str]) -> int:
    """How many characters the person's words take up at the start of these paragraphs or sentences."""
    length = 0
    for part in parts:
        if length + len(part) > _END_CHARS or (part.strip() and not _sounds_own(part)):
            break
        length += len(part)
    return length
