"""Fits the judge of clear matches, and prints its weights for `match` in soul_mcp/search/rank/tuning.py.

Give it labelled sets, as for `make bench`. SOUL_EMBEDDING_MODEL picks the model. The weights of the score are set by
hand, and `make bench` shows what each of its signals is worth.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import quality
from soul_mcp.search.index import lookup
from soul_mcp.search.rank import score

# Leaving out evidence costs as much as so many false matches. In talk, much that matches is not labelled as evidence.
_MISS_OF_FACT, _MISS_OF_TURN = 5, 12
# All prompts that bear on nothing together count as much as this many families of sets.
_UNRELATED_FAMILIES = 5


def judged(memory, query, evidence):
    """The cues' names, their values for each passage that was judged, and whether each is evidence."""
    seen, judge = [], score.judge

    def listen(context, cues, ids):
        openings = lookup.texts(context.db, context.view.head[ids].tolist())
        is_evidence = [any(text.startswith(opening) for text in evidence) for opening in openings]
        names = list(context.tuning.match)
        seen.append((names, np.array([cues[name] for name in names]).T, np.array(is_evidence)))
        return judge(context, cues, ids)

    with mock.patch.object(score, "judge", listen):
        memory.recall(query)
    return seen[-1:]


def searches(folder, data):
    texts = {memory["id"]: memory["text"] for memory in data["memories"]}
    with quality.opened(folder, data) as memory:
        for question in data["questions"]:
            for search in judged(memory, question["question"], [texts[one] for one in question["evidence"]]):
                yield quality.family(data), *search
        for prompt in quality.unrelated_prompts(data):
            for search in judged(memory, prompt, []):
                yield "unrelated", *search


def main():
    parser = argparse.ArgumentParser(prog="python -m fitting.ranking", description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path)
    given = [json.loads(path.read_bytes()) for path in parser.parse_args().sets]
    with tempfile.TemporaryDirectory() as folder:
        found = [search for data in quality.all_sets(given) for search in searches(Path(folder), data)]
    # Some queries are judged by words alone, and so by other cues.
    names = Counter(tuple(names) for _, names, _, _ in found).most_common(1)[0][0]
    found = [(family, cues, labels) for family, its_names, cues, labels in found if tuple(its_names) == names]
    sizes, weights = Counter(family for family, _, _ in found), []
    for family, cues, labels in found:
        of_query = (_UNRELATED_FAMILIES if family == "unrelated" else 1) / sizes[family] / max(labels.sum(), 1) ** 0.5
        of_miss = np.where(cues[:, names.index("fact")], _MISS_OF_FACT, _MISS_OF_TURN)
        weights.append(of_query * np.where(labels, of_miss, 1))
    _, cues, labels = zip(*found, strict=True)
    model = LogisticRegression(C=100, fit_intercept=False, max_iter=1000)
    model.fit(np.concatenate(cues), np.concatenate(labels), np.concatenate(weights))
    print(dict(zip(names, model.coef_[0].astype(float).round(1).tolist(), strict=True)))


if __name__ == "__main__":
    main()
