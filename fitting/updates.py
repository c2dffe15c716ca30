"""Fits the detector of updates. Each home of `data/updates/` is lived through several times, in random orders."""

import json
import math
import random
from collections import Counter
from statistics import mean

import numpy as np

from fitting.regression import DATA, FOLDS, Example, Regression, encoded
from soul_mcp.search.judges import NO_MODEL, unit_vector, updates, weights_file
from soul_mcp.search.text import cues, languages
from tests.support.labelled import lived, sections

REGRESSION = Regression(freedom=1.5, least_examples=45)
ORDERS = 2
HINDSIGHT_PULL = 2
# In a real home, about this share of the new entries update or repeat an older one. The data has more.
REAL_SHARE = 0.15
# This share of the homes and their parts ends with a turn from another home.
STRAY_SHARE = 0.5
# A term is taken to have been seen this much more often, in vain. Leads weaker than the least are not kept.
LEAD_DOUBT, LEAST_LEAD = 3, 0.03


def neighbours(new, olds, terms, units, leads):
    """Those that the index would compare a new statement with."""
    weights = dict.fromkeys(terms[new], 1) | updates.expected_terms(new, leads)
    holders = Counter(term for old in olds for term in terms[old] & weights.keys())
    worth = {term: weights[term] * math.log1p(len(olds) / count) for term, count in holders.items()}
    shared = {old: sum(map(worth.get, terms[old] & worth.keys())) for old in olds}
    by_words = sorted(filter(shared.get, olds), key=shared.get, reverse=True)
    if not units:
        return by_words[: updates.NEAREST]
    nearest = sorted(olds, key=lambda old: units[old] @ units[new], reverse=True)
    return list(dict.fromkeys(nearest[: updates.NEAREST] + by_words[: updates.BY_WORDS]))


def homes_for(family):
    """The lines of each home, and the statements that the model can read."""
    homes = sections(*sorted(DATA.glob("updates/*.txt")))
    if family == "english":
        homes = {name: lines for name, lines in homes.items() if mean(map(languages.is_foreign, lines)) < 0.3}
    texts = [text for lines in homes.values() for text, _ in lived(lines, random.Random(0))]
    if family == NO_MODEL:
        return homes, {text: updates.Statement(text) for text in texts}
    parts = zip(texts, encoded(texts, family), strict=True)
    return homes, {text: updates.Statement(text, *own) for text, own in parts if own.vector}


def hindsight_from(homes, units):
    """A ridge regression from new to old. Where the data says nothing, it expects the old to be like the new."""
    steps = [step for lines in homes for step in lived(lines, random.Random(0))]
    pairs = np.array([(units[new], units[old]) for new, truth in steps for old in truth if {new, old} <= units.keys()])
    centre = pairs.mean((0, 1))
    news, olds = pairs[:, 0] - centre, pairs[:, 1] - centre
    pull = HINDSIGHT_PULL * news.var(0).sum() * np.eye(len(centre))
    return updates.Hindsight(centre, np.linalg.solve(news.T @ news + pull, news.T @ olds + pull / 2))


def leads_from(homes):
    """How often a statement with one term updates one with another."""
    seen, together, leads = Counter(), Counter(), {}
    for new, truth in (step for lines in homes for step in lived(lines, random.Random(0))):
        own = set(updates.search_terms(new)) - {"user"}
        others = {term for old in truth for term in updates.search_terms(old)} - own - {"user"}
        seen.update(own)
        together.update((term, other) for term in own for other in others if not (term.isdigit() or other.isdigit()))
    for (term, other), count in sorted(together.items()):
        if (strength := (count - 0.5) / (seen[term] + LEAD_DOUBT)) >= LEAST_LEAD:
            leads.setdefault(term, {})[other] = round(strength, 2)
    return leads


def parts_of(lines, chance):
    """The whole home a few times. A new home has few neighbours to compare with, so it also comes in small parts."""
    yield from [(lines, True)] * ORDERS
    # Sorted lines that stand together often have one subject.
    for ordered in (sorted(lines), chance.sample(lines, len(lines))):
        while ordered:
            size = chance.randint(1, 5)
            yield ordered[:size], False
            ordered = ordered[size:]


def steps_for(family, homes, statements, units):
    """For each new memory, what it truly updates (None in a part of a home), and an example for each neighbour."""
    chance, steps = random.Random(0), []
    terms = {text: set(updates.search_terms(text)) for text in statements}
    news = [text for text in statements if cues.speaker_of(text) and cues.traits(text, True, "", "") & cues.CHANGE]
    for fold in range(FOLDS):
        names = list(homes)[fold::FOLDS]
        # The regression must learn what hindsight and leads are worth in a home that they were not fitted to.
        others = [homes[name] for name in homes if name not in names]
        hindsight, leads = hindsight_from(others, units) if units else None, leads_from(others)
        for lines, is_whole in (part for name in names for part in parts_of(homes[name], chance)):
            stored = []
            # Most news in talk is about something that was never stored.
            strays = [(chance.choice(news), {})] if chance.random() < STRAY_SHARE else []
            for text, truth in lived(lines, chance) + [stray for stray in strays if stray[0] not in "".join(lines)]:
                if text in statements:
                    # A turn is weighed against facts alone, and also against facts and turns together.
                    with_turns = cues.speaker_of(text) and chance.random() < 0.5
                    olds = [old for old in stored if with_turns or not cues.speaker_of(old)]
                    olds = neighbours(text, olds, terms, units, leads)
                    evidence = updates.cues_of(statements[text], [*map(statements.get, olds)], family, hindsight, leads)
                    of_new = updates.cues_of_new(statements[text])
                    evidence = [of_pair | of_new for of_pair in evidence]
                    labelled = zip((truth.get(old, "none") for old in olds), evidence, strict=True)
                    steps.append((truth if is_whole else None, [Example(*one, group=str(fold)) for one in labelled]))
                    stored.append(text)
    return steps


def report(steps, chances):
    chances = iter(chances)
    judged = [(truth, [(one.label, 1 - next(chances)["none"]) for one in own]) for truth, own in steps]
    for least in (0.2, updates.LIKELY, 0.5, updates.SURE):
        shown = [(truth, [label for label, chance in own if chance >= least]) for truth, own in judged]
        of_updates, of_others = (
            [labels for truth, labels in shown if truth is not None and bool(truth) is kind] for kind in (True, False)
        )
        right = REAL_SHARE * mean(len(labels) - labels.count("none") for labels in of_updates)
        total = REAL_SHARE * mean(map(len, of_updates)) + (1 - REAL_SHARE) * mean(map(len, of_others))
        found = mean(len(labels) > labels.count("none") for labels in of_updates)
        print(f"  from a chance of {least} it finds {found:.1%}, and {right / total:.1%} of what it shows is right")


def fit(family):
    homes, statements = homes_for(family)
    units = {text: unit_vector(one.vector) for text, one in statements.items() if one.vector}
    steps = steps_for(family, homes, statements, units)
    examples = [example for _, own in steps for example in own]
    REGRESSION.save("updates", family, examples)
    leads = json.dumps(leads_from(homes_for(NO_MODEL)[0].values()), ensure_ascii=False, separators=(",", ":"))
    weights_file("updates", "leads").write_text(leads + "\n", "utf-8", newline="\n")
    if units:
        rows = np.vstack(hindsight_from(homes.values(), units))
        np.save(weights_file("updates", family).with_suffix(".npy"), rows.astype(np.float16))
    report(steps, REGRESSION.cross_validate(examples))
