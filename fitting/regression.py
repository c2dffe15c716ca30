"""What the fitting of all judges shares: labelled lines, their vectors, the regression and its cross-validation."""

import contextlib
import functools
import json
import sqlite3
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL, cache_folder, multilingual_model
from soul_mcp.search import judges
from soul_mcp.search.embedding.embedder import Encoded
from soul_mcp.search.embedding.model import ModelSource

DATA = Path(__file__).with_name("data")
FAMILIES = (judges.NO_MODEL, "english", "multilingual")
FOLDS = 5


class Example(NamedTuple):
    """Cross-validation keeps the examples of one `group` together. Without one, each example is its own."""

    label: str
    cues: dict
    vector: np.ndarray | None = None
    group: str = ""
    weight: float = 1.0


@functools.cache
def embedder(family):
    source = ModelSource(DEFAULT_EMBEDDING_MODEL if family == "english" else multilingual_model(), cache_folder())
    if not (loaded := source.load(wait=600)) or loaded.family != family:
        raise SystemExit(source.problem or f"{source.name} is not the default {family} model.")
    return loaded


def encoded(texts, family):
    """What the index would store for each text. It is kept on disk, so that only new lines are embedded."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(cache_folder() / f"fitting-{family}.db", timeout=60)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS texts (text TEXT PRIMARY KEY, vector BLOB, token_bits BLOB)")
        known = {text: Encoded(*parts) for text, *parts in db.execute("SELECT * FROM texts")}
        new = {text: embedder(family).encode(text) for text in set(texts) - known.keys()}
        with db:
            db.executemany("REPLACE INTO texts VALUES (?, ?, ?)", [(text, *parts) for text, parts in new.items()])
    return [new.get(text) or known[text] for text in texts]


def vectors(texts, family):
    """Each text's vector at length 1. It is None without a model, and for a text that the model cannot read."""
    if family == judges.NO_MODEL:
        return [None] * len(texts)
    return [judges.unit_vector(one.vector) if one.vector else None for one in encoded(texts, family)]


@dataclass(frozen=True)
class Regression:
    """`freedom` is how far weights may stray from 0, and `vector_freedom` how much further those of the vector may.

    A cue is left out unless `least_examples` have it.
    """

    freedom: float = 10.0
    vector_freedom: float = 1.0
    least_examples: int = 3

    def fit(self, examples):
        """The numbers that make a `Judge`."""
        counts = Counter(name for example in examples for name, value in example.cues.items() if value)
        columns = DictVectorizer().fit([{name: 1 for name, count in counts.items() if count >= self.least_examples}])
        inputs, names = columns.transform(example.cues for example in examples), columns.feature_names_
        centre = np.zeros(0)
        if examples[0].vector is not None:
            # Centred and scaled, so that the same freedom suits every model.
            stacked = np.array([example.vector for example in examples])
            centre = stacked.mean(0)
            scale = self.vector_freedom / np.sqrt(stacked.var(0).sum())
            inputs = sparse.hstack([inputs, (stacked - centre) * scale], format="csr")
        model = LogisticRegression(C=self.freedom, max_iter=1000)
        model.fit(inputs, [example.label for example in examples], [example.weight for example in examples])
        weights, bias = model.coef_, model.intercept_
        if len(model.classes_) == 2:
            weights, bias = np.vstack([0 * weights, weights]), np.hstack([0, bias])
        of_vector = weights[:, len(names) :] * scale if len(centre) else np.zeros((len(bias), 0))
        return {
            "labels": model.classes_.tolist(),
            "bias": (bias - of_vector @ centre).round(3).tolist(),
            "cues": dict(zip(names, weights.T.round(2).tolist(), strict=False)),
            "vector": of_vector.round(2).tolist() if len(centre) else [],
        }

    def cross_validate(self, examples):
        """For each example, the chances that a judge gives which was fitted without it."""
        chances = [None] * len(examples)
        groups = [example.group or str(at) for at, example in enumerate(examples)]
        for fitted, tried in GroupKFold(FOLDS).split(examples, groups=groups):
            judge = judges.Judge(self.fit([examples[at] for at in fitted]))
            for at in tried:
                chances[at] = judge.chances(examples[at].cues, examples[at].vector)
        return chances

    def save(self, name, family, examples):
        text = json.dumps(self.fit(examples), ensure_ascii=False, separators=(",", ":"))
        judges.weights_file(name, family).write_text(text + "\n", "utf-8", newline="\n")
        judges.judge.cache_clear()
