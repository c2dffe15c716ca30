"""Which words of a prompt are the person's own, and whether they are evidence for a fact.

A paste holds someone else's words, and may hold instructions planted for a model. Hosts do not mark pastes, so they are
told by structure alone. A fenced, tagged or quoted block and a log are pastes for certain, and are no evidence. What
follows the opening of a long prompt may be one: a fact may rest on it, but then stays out of the profile.
"""

import functools
import itertools
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.memory.quoting import both_ends
from soul_mcp.memory.turns import PASTE_CHARS
from soul_mcp.search import is_steering, terms_of_substance

# A review shows this much of each certain paste.
_SHOWN_PASTE_CHARS = 80
# The opening is the first line, up to a colon. In a first line that is longer than this, it ends with a sentence.
_OPENING_CHARS = 400
_LEAST_MACHINE_LINES = 3
# A quote of at least this length that also stands in the assistant's last answer was copied from there.
_COPIED_CHARS = 60
# Words that start with this many equal letters count as one, like "allergy" and "allergic".
_ROOT_LETTERS = 5

_ENCLOSED = re.compile(
    r"(?P<fence>`{3,}+|~{3,}+|\"\"\"|\'\'\').*?(?:(?P=fence)|\Z)"
    r"|^(?P<rule>-{3,}+|={3,}+)\r?\n.*?^(?P=rule)\r?$"
    r"|^[ \t]*+<(?P<tag>[a-zA-Z][\w-]*+)[^<>\n]{0,200}+>.*?(?:</(?P=tag)>|\Z)"
    r"|<(?P<inline>[a-zA-Z][\w-]*+)>[^<]{40,}+</(?P=inline)>"
    r"|<!--.*?(?:-->|\Z)"
    r"|(?:^[ \t]*+>[^\n]*+\n?)++",
    re.DOTALL | re.MULTILINE,
)
# A line of a log, a stack trace or code: it starts with a time, an address or a level, or has the marks of code.
_MACHINE_LINE = re.compile(
    r"^\s*+(?:\[?\d{4}[-/]\d\d[-/]\d\d[ T]\d|(?:\[|\w{3} +\d+ )?\d\d:\d\d:\d\d|\d+(?:\.\d+){3} |\[[A-Z]+\]"
    r"|\w+(?:Error|Exception): |File \"|at \S+ ?\(|\$ \w|@@ )|^(?: {4}|\t)\s*+(?![-*\d])|[{}\[\];]\s*+,?$|\w=\S|\" ?: "
)
# Fewer characters than this in quotation marks are a name or a term in the person's own sentence.
_QUOTATION = re.compile(r"(?<!\S)\"[^\"]{30,}+\"|“[^“”]{30,}+”|„[^„“”]{30,}+[“”]|«[^«»]{30,}+»|「[^「」]{15,}+」")
_END_OF_OPENING = re.compile(r"\n|:\s|：")
_END_OF_SENTENCE = re.compile(r"[.!?]\s|[。！？]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# When they copy, models straighten quotation marks and dashes, and leave out the marks of emphasis and code.
_PLAIN_MARKS = str.maketrans('‘’‚´“”„«»"–—‐−', "''''''''''----", "*`")
# They also wrap a quote in quotation marks, and end it as a sentence.
_AROUND_A_QUOTE = " '.,;:!?。、"
_NOT_THERE = "`quote` does not stand in that turn. Copy whole words from its `text`, with no gaps."


class Voice(Enum):
    """Whose words a piece of a prompt holds."""

    OWN = "own"
    DOUBTFUL = "may be pasted"
    PASTED = "paste"


@dataclass(frozen=True)
class Piece:
    text: str
    voice: Voice


@dataclass(frozen=True)
class Evidence:
    """`quote` is as it stands in the turn. `pasted` says that the fact rests on words that may have been pasted."""

    quote: str
    pasted: bool = False


def split(prompt: str) -> list[Piece]:
    """The pieces of a prompt, in order. Joined, they give the prompt again."""
    pieces = _marked(prompt, [match.span() for match in _ENCLOSED.finditer(prompt)], Voice.PASTED)
    pieces = [part for piece in pieces for part in _with_logs_marked(piece)]
    opening = _opening_length("".join(piece.text for piece in pieces if piece.voice is Voice.OWN))
    result = []
    for piece in pieces:
        if piece.voice is Voice.PASTED:
            result.append(piece)
            continue
        own, rest = piece.text[:opening], piece.text[opening:]
        opening -= len(own)
        result += _marked(own, [match.span() for match in _QUOTATION.finditer(own)], Voice.DOUBTFUL)
        result += [Piece(rest, Voice.DOUBTFUL)] if rest else []
    return result


def words_in(pieces: list[Piece], *voices: Voice) -> str:
    return "\n".join(piece.text for piece in pieces if piece.voice in voices).strip()


def shown(pieces: list[Piece], characters: int) -> str:
    """The prompt as a review shows it, with its pastes marked and only the start of each certain one."""
    texts = []
    for piece in pieces:
        if piece.voice is Voice.OWN or piece.text.isspace():
            texts.append(piece.text)
        elif piece.voice is Voice.DOUBTFUL:
            texts.append(f"[{piece.voice.value}: {piece.text.strip()}]")
        else:
            start = " ".join(piece.text[: 4 * _SHOWN_PASTE_CHARS].split())
            texts.append(f"[{piece.voice.value}: {start[:_SHOWN_PASTE_CHARS]}…]")
    return both_ends("".join(texts).strip(), characters)


def in_prompt(quote: str, fact: str, prompt: str, question: str, answer_before: str) -> Evidence:
    """Raises InvalidArgument if the quote is no evidence for the fact. `question` is what the prompt answers."""
    pieces = split(prompt)
    stretches = itertools.groupby(pieces, lambda piece: piece.voice is Voice.PASTED)
    unfenced = ["".join(piece.text for piece in stretch) for is_paste, stretch in stretches if not is_paste]
    found = next(filter(None, (_find(quote, text) for text in unfenced)), None)
    if found is None and _find(quote, prompt):
        raise InvalidArgument("`quote` reaches into a paste, which is not the person's own words. Leave it out.")
    if found is None:
        raise InvalidArgument(_NOT_THERE)
    own_words = words_in(pieces, Voice.OWN)
    if not roots_of(found) and not is_steering(own_words) and found.strip(".!") != own_words.strip(".!"):
        raise InvalidArgument("`quote` says nothing by itself. Quote the words that show the fact.")
    if len(found) >= _COPIED_CHARS and _find(found, answer_before):
        raise InvalidArgument("`quote` repeats the assistant's words, which are no evidence. Leave it out.")

    # Each word of the fact is credited to the most trusted place that has it.
    roots = roots_of(fact)
    own = roots & roots_of(f"{own_words}\n{question}")
    doubtful = roots & roots_of(words_in(pieces, Voice.DOUBTFUL)) - own
    pasted = roots & roots_of(words_in(pieces, Voice.PASTED)) - own - doubtful
    if len(pasted) > max(len(own | doubtful), 1):
        raise InvalidArgument("`text` is taken from a paste, which is not the person's own words. Leave it out.")
    _require_shared(own | doubtful)
    is_own_quote = any(piece.voice is Voice.OWN and _find(found, piece.text) for piece in pieces)
    return Evidence(found, pasted=not is_own_quote or 2 * len(doubtful | pasted) > len(own))


def in_answer(quote: str, finding: str, answer: str) -> Evidence:
    """Raises InvalidArgument if the quote from the assistant's answer is no evidence for the finding."""
    if (found := _find(quote, answer)) is None:
        raise InvalidArgument(_NOT_THERE)
    _require_shared(roots_of(finding) & roots_of(answer))
    return Evidence(found)


def roots_of(text: str) -> set[str]:
    """The starts of the words of substance. A fact's date comes from its turn, and "the user" stands for "I"."""
    terms = terms_of_substance(_DATE.sub(" ", text))
    return {term[:_ROOT_LETTERS] if term.isalpha() else term for term in terms} - {"user"}


def _require_shared(roots: set[str]) -> None:
    if not roots:
        raise InvalidArgument(
            "`text` shares no word with its turn. Keep only what the turn says, in its own words and language."
        )


def _marked(text: str, spans: list[tuple[int, int]], voice: Voice) -> list[Piece]:
    """The spans in that voice, and what lies between them as the person's own."""
    pieces, done = [], 0
    for start, end in spans:
        pieces += [Piece(text[done:start], Voice.OWN), Piece(text[start:end], voice)]
        done = end
    return [piece for piece in (*pieces, Piece(text[done:], Voice.OWN)) if piece.text]


def _with_logs_marked(piece: Piece) -> Iterator[Piece]:
    """Whatever stands between the first and the last line of a log was pasted with it."""
    lines = re.finditer(r"[^\n]+", piece.text if piece.voice is Voice.OWN else "")
    machine = [line for line in lines if _MACHINE_LINE.search(line[0][:_OPENING_CHARS])]
    if len(machine) < _LEAST_MACHINE_LINES:
        yield piece
    else:
        yield from _marked(piece.text, [(machine[0].start(), machine[-1].end())], Voice.PASTED)


def _opening_length(text: str) -> int:
    """How many characters at the start the person surely typed. In a short prompt that is all of them."""
    start = len(text) - len(text.lstrip())
    limit = start + _OPENING_CHARS
    if (end := _END_OF_OPENING.search(text, start, limit)) and len(text[end.end() :].strip()) >= PASTE_CHARS:
        return end.end()
    if end or len(text) <= limit:
        return len(text)
    sentence = _END_OF_SENTENCE.search(text, start, limit)
    return sentence.end() if sentence else start


def _find(quote: str, text: str) -> str | None:
    """The words of `text` that `quote` copies, whatever their case, spacing and style of punctuation."""
    plain_quote = "".join(map(_plain, quote))
    plain_characters = list(map(_plain, text))
    plain_text = "".join(plain_characters)
    for wanted in (plain_quote, plain_quote.strip(_AROUND_A_QUOTE)):
        words = r"\s++".join(map(re.escape, wanted.split()))
        # Only letters of the Latin alphabet mark a word's edge here, since some scripts have no spaces.
        if words and (match := re.search(rf"(?<![a-z\d](?=[a-z\d])){words}(?!(?<=[a-z\d])[a-z\d])", plain_text)):
            ends = list(itertools.accumulate(map(len, plain_characters)))
            return text[bisect_right(ends, match.start()) : bisect_right(ends, match.end() - 1) + 1]
    return None


@functools.lru_cache(maxsize=1 << 13)
def _plain(character: str) -> str:
    """The form in which a character is compared. It is empty for an invisible one."""
    if unicodedata.category(character) == "Cf":
        return ""
    return unicodedata.normalize("NFKD", character.translate(_PLAIN_MARKS).casefold())
