"""Recall on labelled sets, and what each signal of the ranking is worth."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from dataclasses import replace
from statistics import mean
from unittest import mock

from tests.facts import read_facts

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.hooks import hook
from soul_mcp.search.rank import tuning
from soul_mcp.search.rank.query import Meaning, Query
from soul_mcp.search.text.dates import parse_when

LIMIT = 10
_RANKINGS = {"all signals": {}} | {f"without {name}": {name: 0} for name in tuning.ENGLISH.weights}


def found_ids(hits, memories):
    """The memory that each hit is, or is an excerpt of. A hit counts for one memory only."""
    found = set()
    for hit in hits[:LIMIT]:
        text = re.sub(r" \(\d{4}-\d\d-\d\d\)$", "", " ".join(hit.split())).strip("… ")
        whole = {memory["id"] for memory in memories if memory["text"] == text}
        found |= whole or set([memory["id"] for memory in memories if text and text[:200] in memory["text"]][:1])
    return found


def share_found(hits, memories, question):
    return len(found_ids(hits, memories) & set(question["evidence"])) / len(set(question["evidence"]))


def family(data):
    return data["name"].partition("-")[0]


def _facts():
    memories, questions, _ = read_facts()
    return {
        "name": "facts",
        "memories": [{"id": text, "text": text, "when": "2026-01-01"} for text in memories],
        "questions": [{"question": question, "evidence": [wanted]} for question, wanted in questions],
    }


@contextlib.contextmanager
def _opened(folder, name, hybrid):
    with mock.patch.dict(os.environ, SOUL_CACHE=str(folder / "cache")):
        config = Config.load(str(folder / name), "none")
    config = config if hybrid else replace(config, embedding_model=None)
    with contextlib.closing(App(config).services.memory) as memory:
        yield memory


def _ablate(memory, data, shares):
    for ranking, change in _RANKINGS.items():
        with mock.patch.dict(tuning.ENGLISH.weights, change), mock.patch.dict(tuning.NO_MODEL.weights, change):
            for question in data["questions"]:
                hits = [hit.text for hit in memory.recall(question["question"], LIMIT).hits]
                shares[ranking].append(share_found(hits, data["memories"], question))


def _prompt(memory, data, rates):
    for question in data["questions"]:
        hits = [hit.text for hit in hook.bearing_on(memory, question["question"])]
        rates["related prompts that get nothing"].append(not hits)
        rates["related prompts that get no evidence"].append(not share_found(hits, data["memories"], question))
    for prompt in read_facts()[2]:
        rates["unrelated prompts that get something"].append(bool(hook.bearing_on(memory, prompt)))


def measure(folder, sets):
    """recall@10 by ranking, and the prompt hook's errors. Each has a column for each family of sets."""
    shares, rates = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for data in [*sets, _facts()]:
        for hybrid in (True, False):
            with _opened(folder, data["name"], hybrid) as memory, _remembering_queries():
                for item in data["memories"]:
                    memory.remember(item["text"], parse_when(item["when"], "when"))
                memory.catch_up()
                column = family(data) + ("" if hybrid else ", no model")
                _ablate(memory, data, shares[column])
                _prompt(memory, data, rates[column])
    return [
        {column: {row: float(mean(values)) for row, values in rows.items()} for column, rows in table.items()}
        for table in (shares, rates)
    ]


def _remembering_queries():
    """Each question is asked once for each signal, and need be embedded only once."""
    of = functools.cache(lambda text, embedder, of=Meaning.of: of(Query(text), embedder))
    return mock.patch.object(Meaning, "of", lambda query, embedder: of(query.text, embedder))
