"""Whether a turn tells something that lasts: a rule or a fact in a prompt, or a finding in an answer.

It only chooses what is suggested, reviewed and ranked higher. A turn that it passes over is still kept and found.
"""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from soul_mcp.search.judges import NO_MODEL, judge, word_cues
from soul_mcp.search.text import languages
from soul_mcp.store import sentences

if TYPE_CHECKING:
    from numpy.typing import NDArray

# From this chance on a turn counts as telling. A review that was asked for also shows those that only may be.
TELLS, MAY_TELL = 0.5, 0.15
# A suggestion to remember interrupts the work at hand, so it takes more.
CLEARLY_TELLS = 0.6
# Few answers hold a finding, so even this chance makes one worth a look.
MAY_HOLD_FINDING = 0.3
# The labels of the prompts that tell nothing.
PASSED_OVER = ("task", "chat")
# A person speaks before or after whatever they paste, so only this much of each end of a text is read.
_END_CHARS = 400
# About what one word counts in a short prompt.
_CUE_VALUE = 0.5
_CLAUSE_CHARS = 6
_END_OF_CLAUSE = re.compile(
    r"(?<=[.!?;:])\s+|(?<=[。！？])|[\n()，]|, (?=\w+ \w+ \w)| [-–—] | (?=btw |by the way|since |because )"
)
_PERSON = re.compile(r"\b(?:i|im|my|me|we|our|you|your)\b|[^\0-\x7f]")

# Kinds of wording that are rare one by one. Each is a cue whose weight is fitted, and none decides anything alone.
_WORDINGS = {
    "habit": r"\b(?:always|never|ever|every (?:time|\w+day)|each time|whenever|usually|in general|by default"
    r"|any ?more|immer|nie(?:mals)?|siempre|nunca|sempre|toujours|jamais|mai|altijd|nooit|zawsze|nigdy|всегда"
    r"|никогда)\b|每次|总是|一直|永远|必ず|毎回|いつも|항상|절대|دائما|हमेशा",
    "henceforth": r"\b(?:from (?:now|here) on|going forward|in (?:the )?future|next time|remember|keep in mind"
    r"|künftig|ab (?:jetzt|sofort)|a partir de a\w+|désormais|dorénavant|in poi|voortaan|впредь|отныне)\b|以后|今後"
    r"|これから|앞으로",
    "enough": r"\b(?:(?:stop|quit) (?:\w+ing|with)|no more|enough|sick of|tired of|(?:can|could) you not|less|fewer"
    r"|hör auf|keine|deja de|arrête|para de|smettila|przestań|хватит|перестань)\b|别再|不要|やめて|ないで|그만|지 마",
    "repeated": r"\b(?:(?:i|already) (?:\w+ )?(?:told|said|asked)|you (?:keep|always)|how many times|gesagt|te dije"
    r"|déjà dit|просил|говорил)\b|说过|言った",
    "liking": r"\b(?:prefer\w*|rather|hate|dislike|can'?t stand|fan of|favou?rite|(?:i|we) (?:\w+ )?(?:like|love)"
    r"|lieber|mag|prefier\w+|gusta|préfère|предпочитаю|люблю)\b|喜欢|好き|嫌い|좋아",
    "aside": r"\b(?:btw|by the way|fyi|for context|so you know|heads up|oh and|übrigens|por cierto|au fait|кстати)\b"
    r"|对了|顺便|ちなみに|참고로",
    "we": r"\b(?:we(?! (?:need|should|can|could))|we're|our|wir|unser\w*|usamos|nuestr\w+|nous|notre|мы|у нас)\b|我们"
    r"|うち|우리",
    "I am": r"\b(?:i'?m|i am|i've|i have|ich (?:bin|habe?)|soy|tengo|je suis|j'ai|sou|tenho|sono|у меня)\b|我是|私は"
    r"|저는|나는",
    "kin": r"\b(?:my|our|meine?|mi|ma|mon|minha|meu|mi[ao]) (?:\w+ )?(?:wife|husband|partner|son|daughter|kids?"
    r"|m[ou]m|mother|dad|father|sister|brother|boss|manager|dog|cat|frau|mann|sohn|tochter|hij[oa]|femme|mari"
    r"|fil[shl]\w*)\b",
    "date": r"\b(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|tomorrow|(?:next|last) (?:week|month|year)|\d+(?:st|nd"
    r"|rd|th)|january|february|march|april|june|july|august|september|october|november|december)\b",
    "happened": r"^(?:(?:i|we|just|finally) )*(?:\w+[^e]ed|sent|paid|got|ran|spent|bought|sold|told|had|been)\b",
    "contrast": r", (?:not|never|nicht|no|pas|а не) \w|\b(?:instead of|rather than)\b",
    "at hand": r"\b(?:this|these|here|dies\w+|est[ea]|ce(?:tte)?|ess[ea]|quest[oa]|эт\w+)\b|这|この",
    "for now": r"\b(?:for now|right now|yet|still|this (?:one|time|once)|noch|todavía|encore)\b|还是|先|まだ",
    "request": r"(?:^|[.,] )(?:(?:please|pls|now|ok|also|and) )*(?:add|fix|write|make|run|check|show|explain|create"
    r"|remove|delete|update|change|find|give|help|tell|try|look|put|move|rename|refactor|implement|draft|translate"
    r"|summari[sz]e|(?:can|could) (?:you|we)|let'?s|(?:i|we) (?:need|want|'d like) (?:an?|the|this))\b",
    "cause": r"\b(?:because|caused?|due to|culprit|turn(?:ed|s) out|reason|c[ao]mes? from|(?:problem|issue|bug) was"
    r"|ursache|lag an|weil|causa|porque|venait|причина)\b|原因|因为",
    "cure": r"\b(?:fix(?:e[sd])?|(?:re)?solve[sd]|workaround|avoids|goes away|behoben|solucion\w+|corrig\w+)\b|修复"
    r"|解决|修正",
    "in vain": r"\b(?:tried|attempted|(?:did|does)(?: not|n't) (?:help|work)|no difference|dead end)\b",
    "fault": r"\b(?:\w*error|fail\w*|crash\w*|h[au]ng\w*|broke\w*|leak\w*|flaky|time[d ]*out|fehler|erreur"
    r"|ошибк\w+)\b|报错|失败",
}


def chance(prompt: str, vector: "NDArray[Any] | None" = None, family: str = NO_MODEL) -> float:
    """How likely the person's words tell something. `vector` is that of their turn, at length 1."""
    return 1 - sum(map(kinds(prompt, vector, family).__getitem__, PASSED_OVER))


def kinds(prompt: str, vector: "NDArray[Any] | None" = None, family: str = NO_MODEL) -> dict[str, float]:
    """The chance of each label of the fitting data, among which is "rule"."""
    if vector is None or (family == "english" and languages.is_foreign(prompt)):
        family, vector = NO_MODEL, None
    return judge("telling", family).chances(cues(prompt), vector)


def likeliest_clause(prompt: str) -> str:
    """The clause whose words tell most. An aside is easily lost in the request around it, so it is judged alone too."""
    clauses = [clause for clause in _END_OF_CLAUSE.split(_ends_of(prompt)) if len(clause.strip()) >= _CLAUSE_CHARS]
    return max(clauses, key=chance).strip() if len(clauses) > 1 else prompt


def chance_of_settling(question: str, reply: str) -> float:
    """How likely a reply of a word or two, such as "yes", settles something that lasts."""
    return judge("settling").chances(cues(f"{question} {reply}"))["settles"]


def chance_of_finding(answer: str) -> float:
    """How likely the assistant's answer gives a cause and its fix, or says what was tried and failed."""
    return judge("finding").chances(cues(answer))["finding"]


# A new turn is judged by its words, and a moment later with its vector.
@lru_cache(8)
def cues(text: str) -> dict[str, float]:
    text = _ends_of(text).lower().replace("’", "'")
    said = sentences.split(text)
    statements = "\n".join(sentence for sentence in said if not sentence.endswith(("?", "？")))
    found = word_cues(text)
    for name, pattern in _patterns().items():
        if pattern.search(text):
            found[name if pattern.search(statements) else f"asks, {name}"] = _CUE_VALUE
    found["only asks"] = _CUE_VALUE * (not statements)
    found["names nobody"] = _CUE_VALUE * (not _PERSON.search(text))
    return found


def _ends_of(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {name: re.compile(pattern) for name, pattern in _WORDINGS.items()}
