"""Fits the judges of telling prompts, of short replies that settle something, and of findings."""

import json
import random

from fitting.regression import DATA, Example, Regression, vectors
from soul_mcp.search import judges
from soul_mcp.search.judges import telling
from soul_mcp.search.text import languages
from tests.support.labelled import sections

REGRESSION = Regression(freedom=10, vector_freedom=1, least_examples=2)
FEW_EXAMPLES = Regression(freedom=10, least_examples=2)
# Chat sets have many turns in one style, so each counts for less than a prompt of ours.
CHAT_SET_WEIGHT = 0.3
# Of their many unmarked turns, one in this many is enough.
UNMARKED_STEP = 3
ANSWER_STEP = 30
JOINTS = (". ", ", and ", ". also ", "\n", " - ", ". oh and ", ". ")


def fit(family, chat_sets=()):
    """`chat_sets` are JSON files whose `memories` are turns, with `keep` on those that tell something."""
    lines = sections(DATA / "telling.txt")
    rows = [*written(lines), *joined(lines), *(row for file in chat_sets for row in marked(file))]
    if family == "english":
        rows = [row for row in rows if not languages.is_foreign(row[1])]
    # The index embeds a turn with its speaker's name, and the hook a prompt without it.
    embedded = vectors([f"User: {text}" if at % 2 else text for at, (_, text, *_) in enumerate(rows)], family)
    examples, sources = [], []
    for (label, text, group, weight, source), vector in zip(rows, embedded, strict=True):
        if vector is not None or family == judges.NO_MODEL:
            examples.append(Example(label, telling.cues(text), vector, group, weight))
            sources.append(source)
    report(examples, sources)
    REGRESSION.save("telling", family, examples)
    if family == judges.NO_MODEL:
        fit_on_words("settling", {label: lines[label] for label in ("settles", "steers")})
        answers = sections(DATA / "findings.txt")
        answers["talk"] = [text for file in chat_sets for text in answers_in(file)[::ANSWER_STEP]]
        fit_on_words("finding", answers)


def written(lines):
    for section in ("rule", "fact", "aside", *telling.PASSED_OVER):
        for text in lines[section]:
            yield "fact" if section == "aside" else section, text, text, 1, "written"


def joined(lines):
    """People tell things in passing, so each telling line is also joined to a request, and so are other requests."""
    chosen = random.Random(0)
    requests = [text for text in lines["task"] if text.isascii() and not languages.is_foreign(text)]
    for label in ("rule", "fact", "task"):
        for text in filter(str.isascii, lines[label]):
            parts = [*chosen.sample(requests, chosen.choice((1, 1, 2))), text]
            if chosen.random() < 0.3:
                parts.reverse()
            yield label, chosen.choice(JOINTS).join(parts), text, 0.5, "joined"


def marked(file):
    for at, turn in enumerate(json.loads(file.read_bytes())["memories"]):
        speaker, _, text = turn["text"].partition(": ")
        if speaker == "User" and (turn.get("keep") or at % UNMARKED_STEP == 0):
            label = "detail" if turn.get("keep") else "chat"
            yield label, text, f"{file.name} {turn['when']}", CHAT_SET_WEIGHT, "chat sets"


def answers_in(file):
    turns = (turn["text"].partition(": ") for turn in json.loads(file.read_bytes())["memories"])
    return [text for speaker, _, text in turns if speaker == "Assistant"]


def report(examples, sources):
    chances = [1 - sum(map(one.get, telling.PASSED_OVER)) for one in REGRESSION.cross_validate(examples)]
    for source in dict.fromkeys(sources):
        rows = [(one.label, chance) for one, chance, of in zip(examples, chances, sources, strict=True) if of == source]
        tells = [chance for label, chance in rows if label not in telling.PASSED_OVER]
        others = [chance for label, chance in rows if label in telling.PASSED_OVER]
        for least in (telling.TELLS, telling.MAY_TELL):
            print(f"  {source}, from {least}: finds {share(tells, least)}, wrongly takes {share(others, least)}")


def fit_on_words(name, lines):
    """The first section holds what the judge is to find."""
    examples = [Example(label, telling.cues(text)) for label, texts in lines.items() for text in texts]
    wanted = examples[0].label
    rows = list(zip(examples, FEW_EXAMPLES.cross_validate(examples), strict=True))
    found, wrong = ([chances[wanted] for one, chances in rows if (one.label == wanted) == is_it] for is_it in (1, 0))
    print(f"  {name}: finds {share(found, telling.TELLS)}, wrongly takes {share(wrong, telling.TELLS)}")
    FEW_EXAMPLES.save(name, judges.NO_MODEL, examples)


def share(chances, least):
    return f"{sum(chance >= least for chance in chances) / len(chances):.1%} of {len(chances)}"
