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

from soul_mcp.search.profile.wording import Kind, Reading
from soul_mcp.search.text import languages

# The classes, in the order of the rows of `Classifier.weights`.
KINDS = (Kind.NONE, Kind.HEALTH, Kind.IDENTITY, Kind.RULE, Kind.PREFERENCE)
# An entry with no cue in its words joins the profile if it is at least this likely to belong.
_JOINS = 0.7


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

    def kind_of(self, reading: Reading, vector: NDArray[Any]) -> Kind:
        """The words decide if they say anything, so an entry never leaves the profile when its vector arrives."""
        if reading.kind or reading.ruled_out:
            return reading.kind
        chances = self.chances(vector)
        return KINDS[1 + int(chances[1:].argmax())] if 1 - chances[0] >= _JOINS else Kind.NONE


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
