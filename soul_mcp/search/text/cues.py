"""What a passage's wording shows: who speaks, and whether it asks, tells of a change or lays down a rule."""

import re

from soul_mcp.search.text import words

QUESTION, ASSISTANT, ECHO, CHANGE, EMBEDDED, ABOUT_SELF, RULE = (1 << bit for bit in range(7))

_SPEAKER = re.compile(r"\**([^\W\d_][\w.'-]{0,24})(?: [\w.'-]{1,24}){0,2}\**:\**\s")
_ASSISTANTS = {"assistant", "ai", "agent", "bot", "claude", "chatgpt", "model"}
_LABELS = frozenset(
    """
    bug chore context convention decided decision docs error fact feat feature fix goal gotcha idea important
    issue learned lesson meeting note plan preference project recipe reminder rule status summary task tip todo
    update warning
    """.split()  # noqa: SIM905
)
_CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|instead|these days|new|quit|left|sold|stopped|became|gave up|took over"
    r"|(?:mov|relocat|switch|chang|updat|upgrad|migrat|renam|replac|reschedul|rais|lower|increas|reduc|promot"
    r"|postpon|cancell?|join|start)ed)\b"
)
_RULE = re.compile(
    r"(?:^|[:.!] )(?:please )?(?:always|never|from now on)\b(?! \w+(?:ed|ing)\b)|\b(?:i|we|user) prefers?\b"
)
_PERSONS = re.compile(r"\b(?:i|me|my|we|our|(your?))\b")
# A change is told in other words than the state that it leads to, which is what a question asks about.
_STATES = {
    "live": re.compile(r" (?:moved|relocated) (?:back |over )?to (?:the )?[A-Z]"),
    "work job": re.compile(r" (?:joined|started at|hired by|hired at) [A-Z]| (?:new job|job at|quit my job)\b"),
    "use run host": re.compile(r" (?:switched|migrated|upgraded|ported) (?:\S+ ){0,4}to "),
    "name call": re.compile(r" renamed "),
}
_SOMEONE_ELSE = re.compile(
    r"\b(?:my|our|user's) (?:\w+ )?(brother|sister|son|daughter|mother|mum|mom|father|dad|parents|wife|husband|partner"
    r"|friend|boss|manager|colleague|neighbou?r|cousin|aunt|uncle|grand\w+|dog|cat)\b"
)


def about_whom(text: str) -> str:
    """The relative or companion that a fact opens with, if any."""
    return match[1] if (match := _SOMEONE_ELSE.search(text[:32].lower())) and match.start() <= 4 else ""


def implied(text: str) -> str:
    """Words for the states that the changes in `text` lead to."""
    opening = f" {text[:1].lower()}{text[1:800]}"
    return " ".join(state for state, change in _STATES.items() if change.search(opening))


def speaker_of(text: str) -> str:
    """The first word of an opening label, as in "User: "."""
    match = _SPEAKER.match(text)
    name = next(iter(words.split(match[1])), "").casefold() if match else ""
    return "" if name in _LABELS else name


def traits(passage: str, first: bool, speaker: str, origin: str) -> int:
    text, assistant = passage.lower(), speaker in _ASSISTANTS
    return (
        QUESTION * ("?" in text or "？" in text)
        | ASSISTANT * assistant
        | ECHO * bool(origin in ("ask", "capture"))
        | CHANGE * bool(first and _CHANGE.search(text))
        | RULE * bool(first and not assistant and _RULE.search(text))
        | ABOUT_SELF * (first and sum(-1 if other else 1 for other in _PERSONS.findall(text)) > 0)
        # An assistant's long answer names its subject at the start; the rest is found by its words.
        | EMBEDDED * (first or not assistant)
    )
