"""Fitted judges: logistic regressions on a text's vector and on named cues. `make fit` writes their weights."""

import json
import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from operator import mul
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soul_mcp.search.text import words

if TYPE_CHECKING:
    from numpy.typing import NDArray

# What was noticed about a text, by name. A cue that is left out, or that the weights do not know, counts as 0.
Cues = Mapping[str, float]
# The family of the weights that need no vector.
NO_MODEL = "words"


class Judge:
    """The weights of one judge for one family of embedding model. Each cue has a weight for each of `labels`."""

    def __init__(self, numbers: dict[str, Any]) -> None:
        self.labels: list[str] = numbers["labels"]
        self._bias: list[float] = numbers["bias"]
        self._cues: dict[str, list[float]] = numbers["cues"]
        self._vector: NDArray[Any] | None = None
        if numbers["vector"]:
            import numpy as np

            self._vector = np.array(numbers["vector"], np.float32)

    def scores(self, cues: Cues, vector: "NDArray[Any] | None" = None, start: list[float] | None = None) -> list[float]:
        """The evidence for each label. Several cases can share some of it, by taking its scores as their `start`."""
        scores = list(start or self._bias)
        if self._vector is not None and vector is not None:
            scores = (self._vector @ vector + scores).tolist()
        known = [name for name in cues if name in self._cues]
        values = [cues[name] for name in known]
        for label, weights in enumerate(zip(*map(self._cues.__getitem__, known), strict=True)):
            scores[label] += sum(map(mul, values, weights))
        return scores

    def chances(
        self, cues: Cues, vector: "NDArray[Any] | None" = None, start: list[float] | None = None
    ) -> dict[str, float]:
        """How likely each label is. `vector` has length 1, and is needed unless the family is `NO_MODEL`."""
        scores = self.scores(cues, vector, start)
        highest = max(scores)
        odds = [math.exp(score - highest) for score in scores]
        total = sum(odds)
        return {label: one / total for label, one in zip(self.labels, odds, strict=True)}


@cache
def judge(name: str, family: str = NO_MODEL) -> Judge:
    """A model that the judge was not fitted for gets the weights that need no vector."""
    file = weights_file(name, family)
    return Judge(json.loads(file.read_bytes())) if file.is_file() or family == NO_MODEL else judge(name)


def weights_file(name: str, family: str) -> Path:
    return Path(__file__).with_name("weights") / f"{name}.{family}.json"


def unit_vector(stored: bytes) -> "NDArray[Any]":
    """A vector as the index stores it, at length 1."""
    import numpy as np

    vector = np.frombuffer(stored, np.int8).astype(np.float32)
    return vector / np.float32(np.linalg.norm(vector) or 1)


def word_cues(text: str) -> dict[str, float]:
    """A cue for the first word, for each word and for each two in a row. Fitting finds out which of them matter."""
    pieces = [
        piece
        for word in words.split(text.lower())
        for piece in (("0",) if word.isdigit() else (word,) if word.isascii() else words.terms_of(word))
    ]
    names = [*pieces, *map(" ".join, pairwise(["^", *pieces]))]
    # Scaled so that a long text does not outweigh the other cues.
    return dict.fromkeys((f"'{name}" for name in names), 1 / math.sqrt(len(pieces) or 1))
