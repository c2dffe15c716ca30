"""Measures the profile and `similar` on the held-out memories, or fits their weights to the others.

Both use the model that SOUL_EMBEDDING_MODEL names. With "off", they go by words alone.
"""

import argparse
import contextlib
import json
import tempfile
from dataclasses import replace
from unittest import mock

import numpy as np

from soul_mcp.app import App
from soul_mcp.config import Config, cache_folder, embedding_model
from soul_mcp.search.embedding.model import ModelSource
from soul_mcp.search.profile import meaning, similar
from soul_mcp.search.profile.clues import Clues, clues_of
from soul_mcp.search.text import languages
from tests.support.labelled import Step, crowded_home, growing_homes, profile_rates, remembered, sections, similar_rates

STEPS, STEP_SIZE, WEIGHT_DECAY = 600, 12, 3e-4
NEWTON_STEPS, CLUE_DECAY = 12, 0.3
# The share of the fitted unrelated memories on which `similar` may appear. In a full home, some of those
# that count as unrelated are on one subject.
FALSE_ALARMS_IF_YOUNG, FALSE_ALARMS_IF_FULL = 0.14, 0.17
# The homes are also stored in parts this small, since a new home has few neighbours to compare with.
SMALL_HOME_LINES = 4
# One more home holds this many everyday notes, since chance likenesses grow with a home.
EVERYDAY_NOTES = 230


@contextlib.contextmanager
def empty_home():
    with tempfile.TemporaryDirectory() as folder:
        config = replace(Config.load(f"{folder}/home", "none"), multilingual_model=None)
        with App(config) as app:
            yield app


def measure():
    with empty_home() as app:
        report("profile", *profile_rates(app.services.memory, "profile-held-out"))
    with empty_home() as app:
        report("similar, crowded home", *similar_rates(app, crowded_home("similar-held-out")))
        report("similar, growing homes", *similar_rates(app, growing_homes("similar-homes-held-out")))


def report(name, right, wrong):
    print(f"{name}: {right:.1%} of those that it should take, {wrong:.1%} of the rest")


def fit():
    embedder = ModelSource(embedding_model(), cache_folder()).load(wait=600) if embedding_model() else None
    if embedder:
        fit_profile(embedder)
    fit_similar(embedder.family if embedder else similar.BY_WORDS)


def fit_similar(family):
    """Logistic regression on the clues. The bias is then set so that `similar` appears on few unrelated memories."""
    young_homes = [*growing_homes("similar-homes-fitted"), *growing_homes("similar-homes-fitted", SMALL_HOME_LINES)]
    everyday_notes = [Step(text) for text in sections("profile-fitted")["none"][:EVERYDAY_NOTES]]
    young = similar_examples(young_homes)
    full = similar_examples([*crowded_home("similar-fitted"), ("everyday", everyday_notes)])
    clues = np.array([one for _, candidates in young + full for one in candidates.values()], float)
    wanted = np.array([text == step.earlier for step, candidates in young + full for text in candidates], float)
    weights = logistic_regression(clues, wanted).round(2)
    bar = max(bar_for(young, weights, FALSE_ALARMS_IF_YOUNG), bar_for(full, weights, FALSE_ALARMS_IF_FULL))
    numbers = json.loads(similar.WEIGHTS_FILE.read_bytes())
    numbers[family] = {"bias": round(-bar, 2), "weights": Clues(*weights.tolist())._asdict()}
    similar.WEIGHTS_FILE.write_text(json.dumps(numbers, indent=2) + "\n", "utf-8")


def bar_for(examples, weights, false_alarms):
    """The evidence that only this share of the unrelated memories reach."""

    def evidence(clues):
        return np.inf if similar.is_plain_case(clues) else weights @ clues

    unrelated = [candidates.values() for step, candidates in examples if not step.earlier]
    strongest = [max(map(evidence, candidates), default=-np.inf) for candidates in unrelated]
    # Many pairs may have the very same evidence, so the bar goes just above it.
    return np.quantile(strongest, 1 - false_alarms, method="lower") + 0.01


def similar_examples(homes):
    """Each step, with the clues of the entries that `remember` compares it with, by their texts."""
    examples = []
    with empty_home() as app, mock.patch.object(similar, "choose", return_value=[]) as choose:
        for step, _ in remembered(app, homes):
            text, candidates, family = choose.call_args.args
            texts = [candidate.hit.text for candidate in candidates]
            examples.append((step, dict(zip(texts, clues_of(text, candidates, family), strict=True))))
    return examples


def logistic_regression(inputs, wanted):
    """Newton's method, with a pull towards 0. It gives the weights without the bias."""
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.zeros(inputs.shape[1])
    pull = np.diag([CLUE_DECAY] * (len(weights) - 1) + [0])
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + pull
        weights -= np.linalg.solve(curvature, inputs.T @ (chances - wanted) + pull @ weights)
    return weights[:-1]


def fit_profile(embedder):
    labelled = sections("profile-fitted")
    examples = [
        (text, row)
        for row, kind in enumerate(meaning.KINDS)
        for text in labelled[kind.name.lower()]
        if embedder.family != "english" or not languages.is_foreign(text)
    ]
    vectors = np.array([np.frombuffer(embedder.encode(text).vector, np.int8) for text, _ in examples], float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    weights, biases = softmax_regression(vectors, np.eye(len(meaning.KINDS))[[row for _, row in examples]])
    numbers = {"biases": biases.round(2).tolist(), "weights": weights.round(2).tolist()}
    meaning.numbers_file(embedder.family).write_text(json.dumps(numbers, separators=(",", ":")) + "\n", "utf-8")


def softmax_regression(vectors, wanted):
    """Gradient descent on vectors that are centred and scaled, so that one step size suits every model."""
    centre = vectors.mean(0)
    spread = np.sqrt(((vectors - centre) ** 2).sum(1).mean())
    inputs = (vectors - centre) / spread
    weights, biases = np.zeros((wanted.shape[1], inputs.shape[1])), np.zeros(wanted.shape[1])
    for _ in range(STEPS):
        odds = np.exp(inputs @ weights.T + biases)
        errors = (odds / odds.sum(1, keepdims=True) - wanted) / len(inputs)
        weights -= STEP_SIZE * (errors.T @ inputs + WEIGHT_DECAY * weights)
        biases -= errors.sum(0)
    return weights / spread, biases - weights / spread @ centre


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.profile", description=__doc__)
    parser.add_argument("step", nargs="?", choices=["measure", "fit"], default="measure")
    {"measure": measure, "fit": fit}[parser.parse_args().step]()
