"""Whether the multilingual model's fitted numbers hold for other builds of it, such as another quantisation.

python -m benchmarks.builds FITTED_FOLDER OTHER_FOLDER... [--sets FILE...]
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from unittest import mock

from benchmarks import quality, report
from soul_mcp.search.embedding.embedder import Embedder
from soul_mcp.search.embedding.folder import ModelFolder
from soul_mcp.search.judges import telling, unit_vector
from tests.support.facts import read_sets


def sample(data, questions):
    """Evenly spaced questions, among their evidence and as many other memories."""
    asked = data["questions"][:: max(len(data["questions"]) // questions, 1)][:questions]
    evidence = {one for question in asked for one in question["evidence"]}
    others = [memory for memory in data["memories"] if memory["id"] not in evidence][: len(evidence)]
    return data | {"questions": asked, "memories": [m for m in data["memories"] if m["id"] in evidence] + others}


def rates_of(build, sets):
    """What recall, the prompt hook, the profile and the detector of updates do with this build."""
    rates = defaultdict(list)
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, SOUL_EMBEDDING_MODEL=str(build)):
        for data in sets:
            own = defaultdict(list)
            with quality.opened(Path(name), data) as memory:
                own["recall@10"] += quality.recall_shares(memory, data)
                quality.note_hook_rates(memory, data, own)
                own["memories in the profile"].append(len(memory.profile().entries) / len(data["memories"]))
            for row, values in own.items():
                rates[f"{quality.family(data)}: {row}"] += values
    return {row: float(mean(values)) for row, values in rates.items()}


def vectors_of(build, texts):
    embedder = Embedder(ModelFolder.read(build))
    return [unit_vector(embedder.encode(text).vector) for text in texts]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.builds", description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, help="model folders; the first is the one that was fitted to")
    parser.add_argument("--sets", nargs="*", type=Path, default=[], help="more labelled sets, as JSON")
    parser.add_argument("--questions", type=int, default=40, help="how many to ask of each of those")
    options = parser.parse_args()
    ours = read_sets("languages")
    sets = [*ours, *(sample(json.loads(path.read_bytes()), options.questions) for path in options.sets)]
    texts = [text for data in ours for text in (*(memory["text"] for memory in data["memories"]), *data["unrelated"])]

    columns, fitted = {}, None
    for build in options.builds:
        vectors = vectors_of(build, texts)
        fitted = fitted or vectors
        tells = [telling.chance(*pair, "multilingual") >= telling.TELLS for pair in zip(texts, vectors, strict=True)]
        columns[build.name] = {
            "cosine with the first build": float(mean(float(a @ b) for a, b in zip(fitted, vectors, strict=True))),
            "texts judged to tell something": float(mean(tells)),
            **rates_of(build.resolve(), sets),
        }
    report.table("build", columns)


if __name__ == "__main__":
    main()
