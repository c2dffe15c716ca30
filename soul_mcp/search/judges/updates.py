"""The detector of updates: whether a new statement outdates an older one, or only says it again.

It weighs how alike the two are against how alike the new one's other neighbours are, and what their wording shows.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING, Any, NamedTuple

from soul_mcp.search.judges import NO_MODEL, judge, weights_file, word_cues
from soul_mcp.search.text import cues, english, words

if TYPE_CHECKING:
    from numpy.typing import NDArray

# How likely a pair must be to count: to be shown in every wake, by itself, and if both statements fit one query.
SURE, LIKELY, POSSIBLE = 0.75, 0.3, 0.1
# A pair is a mere repeat if that is this many times as likely as an update.
_REPEAT_ODDS = 2
# A statement is compared with this many neighbours by meaning, and this many by words. Without a model, the two swap.
NEAREST, BY_WORDS = 8, 3
# For each model that the detector was fitted for, the usual cosine of a neighbour that is only near by chance.
CHANCE_COSINES = {"english": 0.2, "multilingual": 0.75}
# Words are told apart by their start, so that "cellist" meets "cello".
_TERM_CHARS = 5
_MOST_EXPECTED = 8

# For each term of a new statement, how strongly it leads to a term of what it updates, as "sold" does to "drive".
Leads = Mapping[str, Mapping[str, float]]

_SIGNS = {
    "under way": r"\b(?:waiting|pending|plan\w*|need\w*|todo|next|will|going to|still|yet|blocked|broken|failing|open"
    r"|due|scheduled|booked|wants? to|starts? on|(?:is|am|i'm|are) \w+ing)\b",
    "over": r"\b(?:done|finished|complete\w*|fixed|(?:re)?solved|shipped|merged|live|approved|passed|paid|sent|signed"
    r"|arrived|delivered|found|got|accepted|rejected|works|closed|born|had)\b",
    "an event": r"^(?:(?:i|we|user) )?(?:just )?(?:\w{2,}[^e]ed|had|got|went|made|took|saw|bought|ran|spent)\b"
    r"|\b(?:today|yesterday|this morning)\b",
    "a denial": r"\b(?:not|no|never|cannot|without)\b|n't|不|没",
    "about the person": r"\b(?:i|im|me|my|we|our|user)\b",
    "only asks": r"^[^.!]*\?$|^(?:wh(?:at|y|ich|ere|en|o)|how|is|does|should|can)\b",
}
_NUMBER = r"\d+(?:[.,:]\d+)*|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|thirty)\b"
# A number that may be an amount, which a year is not.
_SIZE, _MOST_SIZES = r"(?<![\w.])(?!20\d\d\b)\d{1,9}(?:\.\d{1,9})?", 6
_NAME = r"(?<=[\w,] )[A-Z]\w+"
_SELF = r"(?:i|we|(?:the )?user)\b(?!'s)"
# Some relatives have several names. Who one's partner or manager is, is also a fact about oneself.
_WHO = {"mum": "mother", "mom": "mother", "dad": "father"}
_WHO |= dict.fromkeys(("partner", "wife", "husband", "boss", "manager", "parents"), "")


class Statement(NamedTuple):
    """The vectors are as the index stores them, and empty if there are none."""

    text: str
    vector: bytes = b""
    token_bits: bytes = b""


class Verdict(NamedTuple):
    chance: float
    is_repeat: bool


class Hindsight(NamedTuple):
    """A fitted map from a statement's vector to that of what it may update, as from "had a girl" to "is pregnant"."""

    centre: "NDArray[Any]"
    matrix: "NDArray[Any]"


class _Wording(NamedTuple):
    terms: frozenset[str]
    in_order: tuple[str, ...]
    names: frozenset[str]
    numbers: frozenset[str]
    signs: frozenset[str]
    about_whom: str
    sizes: tuple[float, ...]


def search_terms(text: str) -> list[str]:
    """The terms under which a statement's neighbours are looked for. "Moved to Lyon" implies "live"."""
    return words.key_terms(f"{cues.without_speaker(text)} {_implied(text)}")


def expected_terms(text: str, leads: Leads) -> dict[str, float]:
    """The terms that an updated statement is likeliest to have besides those of `text`, each with a weight up to 1."""
    own = dict.fromkeys(search_terms(text))
    weights: Counter[str] = Counter()
    for term in own:
        weights.update(leads.get(term, {}))
    return {term: min(weights[term], 1) for term, _ in weights.most_common(_MOST_EXPECTED) if term not in own}


def _implied(text: str) -> str:
    """A relative's move says nothing of where anyone else lives."""
    return "" if cues.about_whom(text) else cues.implied(text)


def verdicts(new: Statement, olds: Sequence[Statement], family: str) -> list[Verdict]:
    """For each of the new statement's earlier neighbours, how likely it is updated or repeated."""
    hindsight = None if family == NO_MODEL else _hindsight(family)
    fitted, found = judge("updates", family), []
    of_new = fitted.scores(cues_of_new(new))
    for old, evidence in zip(olds, cues_of(new, olds, family, hindsight, fitted_leads()), strict=True):
        chances = fitted.chances(evidence, start=of_new)
        is_same = _wording(old.text)[:4] == _wording(new.text)[:4] and "denial in one" not in evidence
        # What is said of one's brother does not update what is said of one's sister, or of oneself.
        is_comparable = len({_wording(old.text).about_whom, _wording(new.text).about_whom} - {""}) < 2
        found.append(
            Verdict(
                is_comparable * (1 - chances["none"]), is_same or chances["repeats"] > _REPEAT_ODDS * chances["updates"]
            )
        )
    return found


def cues_of(
    new: Statement, olds: Sequence[Statement], family: str, hindsight: Hindsight | None, leads: Leads
) -> list[dict[str, float]]:
    """With a model, all the statements must have vectors."""
    if not olds:
        return []
    found = _by_words(_wording(new.text), [_wording(old.text) for old in olds], expected_terms(new.text, leads))
    if hindsight:
        by_meaning = _by_meaning(new, olds, CHANCE_COSINES[family], hindsight)
        found = [one | two for one, two in zip(found, by_meaning, strict=True)]
    # Between statements that share no term, all other evidence counts differently.
    return [
        {
            prefix + name: value
            for prefix in (("",) if one["terms shared"] else ("", "apart, "))
            for name, value in one.items()
            if value
        }
        for one in found
    ]


def cues_of_new(new: Statement) -> dict[str, float]:
    return word_cues(cues.without_speaker(new.text))


def _by_words(new: _Wording, olds: Sequence[_Wording], expected: dict[str, float]) -> list[dict[str, float]]:
    # A term that many neighbours have, such as a project's or a friend's name, says little.
    holders = Counter(term for old in olds for term in old.terms)

    def rarity(terms: frozenset[str]) -> float:
        return sum(1 / (holders[term] or 1) for term in terms)

    overlaps = [2 * rarity(new.terms & old.terms) / (rarity(new.terms) + rarity(old.terms) or 1) for old in olds]
    led_to = [math.sqrt(sum(expected[term] for term in expected if term[:_TERM_CHARS] in old.terms)) for old in olds]
    found = []
    for old, overlap, lead in zip(olds, overlaps, led_to, strict=True):
        shared = new.terms & old.terms
        has_subject = bool(shared & {*old.in_order[:1]})
        is_swap = bool(shared) and len(new.terms - shared) == len(old.terms - shared) == 1
        evidence = {
            "rare terms shared": overlap,
            "behind another in terms": max(overlaps) - overlap,
            "expected terms": lead,
            "behind another in expected terms": max(led_to) - lead,
            "rarest term shared": max((1 / holders[term] for term in shared), default=0),
            "terms shared": min(len(shared), 4) / 4,
            "share of the new one's terms": len(shared) / (len(new.terms) or 1),
            "share of the old one's terms": len(shared) / (len(old.terms) or 1),
            "terms only in the new one": min(len(new.terms - shared), 6) / 6,
            "terms only in the old one": min(len(old.terms - shared), 5) / 5,
            "the old one's subject": has_subject,
            "the same opening": sum(takewhile(bool, map(eq, old.in_order, new.in_order))) / (len(old.in_order) or 1),
            "no term of its own": not new.terms - shared,
            "other subjects": bool(shared) and not shared & {*old.in_order[:1], *new.in_order[:1]},
            "only the subject, and no change": shared == {*old.in_order[:1]} and not new.signs & {"a change", "over"},
            "only what opens both": shared == {*old.in_order[:1]} == {*new.in_order[:1]},
            "opens with the old one's end": len(old.in_order) > 3 and old.in_order[-1] in new.in_order[:2],
            "a name for a name": bool(new.names - old.names and old.names - new.names),
            "a name in one": bool(new.names) != bool(old.names),
            "a number for a number": bool(new.numbers and old.numbers) and new.numbers != old.numbers,
            "a number of like size": any(
                one != two and one / 3 < two < one * 3 for one in new.sizes for two in old.sizes
            ),
            "only a number differs": new.terms == old.terms and new.numbers != old.numbers,
            "a subject for a subject": is_swap and not has_subject,
            "a value for a value": is_swap and has_subject,
            "the same number": bool(new.numbers & old.numbers),
            "a number in one": bool(new.numbers) != bool(old.numbers),
            "denial in one": "a denial" in new.signs ^ old.signs,
            "the person in one": "about the person" in new.signs ^ old.signs,
            "ends what was under way": "over" in new.signs and "under way" in old.signs,
            "few neighbours": 1 / len(olds),
        }
        found.append(evidence | {f"old: {sign}": 1 for sign in old.signs} | {f"new: {sign}": 1 for sign in new.signs})
    return found


def _by_meaning(
    new: Statement, olds: Sequence[Statement], chance: float, hindsight: Hindsight
) -> list[dict[str, float]]:
    import numpy as np

    vectors = np.frombuffer(b"".join(one.vector for one in (new, *olds)), np.int8).reshape(len(olds) + 1, -1)
    units = vectors / np.linalg.norm(vectors.astype(np.float32), axis=1, keepdims=True)
    nearness = ((units[1:] @ units[0] - chance) / (1 - chance)).tolist()
    centred = units - hindsight.centre
    expected = centred[0] @ hindsight.matrix
    as_expected = centred[1:] @ expected / (np.linalg.norm(centred[1:], axis=1) * np.linalg.norm(expected))

    # A row for each token of the new statement, and a column for each of the old ones'.
    width = vectors.shape[1]
    own, others = (
        np.frombuffer(bits, np.uint64).reshape(-1, width // 64)
        for bits in (new.token_bits, b"".join(old.token_bits for old in olds))
    )
    matches = np.cos(np.bitwise_count(own[:, None] ^ others).sum(2) * (np.pi / width))
    counts = np.array([len(old.token_bits) * 8 // width for old in olds])
    starts = counts.cumsum() - counts
    of_new, of_old = np.maximum.reduceat(matches, starts, axis=1), matches.max(0)
    # How much better each token of the new statement is matched in one neighbour than in the others.
    lead = of_new - (of_new.sum(1, keepdims=True) - of_new + 2 * of_new.min()) / (len(olds) + 1)
    columns = {
        "as expected": as_expected,
        "less as expected than another": as_expected.max() - as_expected,
        "best token": of_new.max(0),
        "lead of the best token": lead.max(0),
        "lead of all tokens": lead.mean(0),
        "the old one's tokens": np.add.reduceat(of_old, starts) / counts,
        "the old one's worst token": np.minimum.reduceat(of_old, starts),
        "the old one's first token": of_old[starts],
    }
    found = []
    for at, values in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True)):
        best, *next_best = sorted([*nearness[:at], *nearness[at + 1 :], 0, 0, 0, 0, 0], reverse=True)[:5]
        rivals = {"best rival": best, "other rivals": sum(next_best) / 4, "behind": max(best - nearness[at], 0)}
        found.append({"nearness": nearness[at], **rivals, **dict(zip(columns, values, strict=True))})
    return found


@cache
def fitted_leads() -> Leads:
    return dict(json.loads(weights_file("updates", "leads").read_bytes()))


@cache
def _hindsight(family: str) -> Hindsight:
    import numpy as np

    rows = np.load(weights_file("updates", family).with_suffix(".npy")).astype(np.float32)
    return Hindsight(rows[0], rows[1:])


@lru_cache(maxsize=1 << 11)
def _wording(statement: str) -> _Wording:
    text = cues.without_speaker(statement)
    plain = text.lower().replace("’", "'")
    signs = {name for name, pattern in _SIGNS.items() if re.search(pattern, plain)}
    rest, changes = english.CHANGE.subn(" ", plain)
    signs |= {name for name, applies in (("a change", changes), ("a turn", cues.speaker_of(statement))) if applies}
    terms = [
        term[:_TERM_CHARS]
        for term in words.key_terms(f"{rest} {_implied(text)}")
        if term != "user" and not term.isdigit()
    ]
    return _Wording(
        terms=frozenset(terms),
        in_order=tuple(terms),
        names=frozenset(re.findall(_NAME, text)),
        numbers=frozenset(re.findall(_NUMBER, plain)),
        signs=frozenset(signs),
        about_whom=_WHO.get(relative := cues.about_whom(text), relative) or ("I" if re.match(_SELF, plain) else ""),
        sizes=tuple(map(float, re.findall(_SIZE, plain)[:_MOST_SIZES])),
    )
