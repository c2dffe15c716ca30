"""Measures the profile and `similar` on the held-out memories, or fits the profile's classifier to the others.

Both use the model that SOUL_EMBEDDING_MODEL names.
"""

import argparse
import json
import tempfile
from dataclasses import replace

import numpy as np

from soul_mcp.app import App
from soul_mcp.config import Config, cache_folder, embedding_model
from soul_mcp.search.embedding.model import ModelSource
from soul_mcp.search.profile import meaning
from soul_mcp.search.text import languages
from tests.support.labelled import profile_rates, sections, similar_rates

STEPS, STEP_SIZE, WEIGHT_DECAY = 600, 12, 3e-4


def measure():
    for name, rates in (("profile", profile_rates), ("similar", similar_rates)):
        with tempfile.TemporaryDirectory() as folder:
            config = replace(Config.load(f"{folder}/home", "none"), multilingual_model=None)
            with App(config) as app:
                right, wrong = rates(app.services.memory, f"{name}-held-out")
        print(f"{name}: {right:.1%} of those that it should take, {wrong:.1%} of the rest")


def fit():
    embedder = ModelSource(embedding_model(), cache_folder()).load(wait=600)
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
