"""A linear classifier of an entry's vector, for wordings and languages that no pattern knows.

`python -m benchmarks.profile fit` writes its numbers, one file for each family of embedding model.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soul_mcp.search.profile.wording import Kind
from soul_mcp.search.text import languages
from soul_mcp.store.entries import split_speaker

# The classes, in the order of the rows of `Classifier.weights`.
KINDS = (Kind.NONE, Kind.HEALTH, Kind.IDENTITY, Kind.RULE, Kind.PREFERENCE)
# How likely an entry must be to belong: to join the profile in its last place, and to join it by its kind.
_LIKELY, _SURE = 0.55, 0.85


@dataclass(frozen=True)
class Classifier:
    weights: NDArray[np.float32]
    biases: NDArray[np.float32]

    def chances(self, vector: NDArray[Any]) -> NDArray[np.float32]:
        """How likely each of `KINDS` is."""
        floats = vector.astype(np.float32)
        scores = self.weights @ (floats / (np.linalg.norm(floats) or 1)) + self.biases
        odds: NDArray[np.float32] = np.exp(scores - scores.max())
        return odds / np.float32(odds.sum())

    def kind_of(self, text: str, vector: NDArray[Any]) -> Kind:
        chances = self.chances(vector)
        belongs = 1 - chances[0]
        if belongs >= _SURE:
            return KINDS[1 + int(chances[1:].argmax())]
        # Most turns of talk are about nothing lasting, so a doubt about one counts against it.
        is_turn = bool(split_speaker(text)[0])
        return Kind.DOUBTFUL if belongs >= _LIKELY and not is_turn else Kind.NONE


def classifier_for(text: str, vector: NDArray[Any], model_family: str) -> Classifier | None:
    """None if there are no numbers for this model, or if it does not know the text's language."""
    classifier = _load(model_family)
    if not classifier or classifier.weights.shape[1] != len(vector):
        return None
    return None if model_family == "english" and languages.is_foreign(text) else classifier


def numbers_file(model_family: str) -> Path:
    return Path(__file__).with_name(f"{model_family}.json")


@cache
def _load(model_family: str) -> Classifier | None:
    if not (file := numbers_file(model_family)).is_file():
        return None
    numbers = json.loads(file.read_bytes())
    return Classifier(np.array(numbers["weights"], np.float32), np.array(numbers["biases"], np.float32))
