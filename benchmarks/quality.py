"""Recall on labelled sets, what each signal of the ranking is worth, and how often the prompt hook is wrong."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from dataclasses import replace
from statistics import mean
from unittest import mock

from benchmarks import lists
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.hooks.answer import bearing_on
from soul_mcp.memory.writing import Addition
from soul_mcp.search.embedding.embedder import Embedder
from soul_mcp.search.rank import tuning
from soul_mcp.search.text.languages import is_foreign
from soul_mcp.store.date_phrases import parse_when
from tests.support.facts import read_sets

LIMIT = 10
_ONLY_UNASKED = ("neighbours", "company")
_TUNINGS = (tuning.ENGLISH, tuning.MULTILINGUAL, tuning.NO_MODEL)
_FACTS, _REMARKS = read_sets("facts")[0], read_sets("remarks")[0]
_LANGUAGES = read_sets("languages")
_OTHER_FACTS = [memory["text"] for memory in _FACTS["memories"]]
_LISTS = lists.home("lists", 1, _OTHER_FACTS, as_chats=False)
LISTS_IN_CHATS = lists.home("lists in chats", 3, _OTHER_FACTS, as_chats=True)
# A home changes its model after a few questions in another language.
_WARM_UP_QUESTIONS = 10


def found_ids(hits, memories):
    """The memory that each hit is, or is an excerpt of. A hit counts for one memory only."""
    found = set()
    for hit in hits[:LIMIT]:
        text = re.sub(r" \(\d{4}-\d\d-\d\d\)$", "", " ".join(hit.split())).strip("… ")
        whole = {memory["id"] for memory in memories if memory["text"] == text}
        found |= whole or set([memory["id"] for memory in memories if text and text[:200] in memory["text"]][:1])
    return found


def share_found(hits, memories, question):
    evidence = set(question["evidence"])
    candidates = [memory for memory in memories if memory["id"] in evidence]
    return len(found_ids(hits, candidates)) / len(evidence)


def family(data):
    return data["name"].partition("-")[0]


def among_talk(facts, talk):
    """A home that holds the memories of both sets, with the questions of the first."""
    return {**facts, "name": f"{family(facts)} among talk", "memories": [*talk["memories"], *facts["memories"]]}


def all_sets(given):
    """The given sets and our own. Our facts are also mixed with the first given set that is in English talk."""
    talk = [data for data in given if family(data) == "locomo"][:1]
    return [*given, _FACTS, _REMARKS, *_LANGUAGES, _LISTS, LISTS_IN_CHATS, *(among_talk(_FACTS, data) for data in talk)]


def unrelated_prompts(data):
    """An English home is given only English ones, as others would make it change its model."""
    prompts = [prompt for ours in (_FACTS, _REMARKS, *_LANGUAGES) for prompt in ours["unrelated"]]
    is_english = not any(is_foreign(question["question"]) for question in data["questions"][:_WARM_UP_QUESTIONS])
    return [prompt for prompt in prompts if not (is_english and is_foreign(prompt))]


@contextlib.contextmanager
def opened(folder, data, with_model=True):
    """The memory of a home that holds the set, under default settings, with everything embedded."""
    home = folder / data["name"]
    with mock.patch.dict(os.environ, SOUL_CACHE=str(folder / "cache")):
        config = Config.load(str(home), "none")
    is_new = not home.exists()
    app = App(config if with_model else replace(config, embedding_model=None))
    with contextlib.closing(app.services.memory) as memory:
        if is_new:
            for item in data["memories"]:
                memory.writing.add(Addition(item["text"], parse_when(item["when"], "when")))
        for question in data["questions"][:_WARM_UP_QUESTIONS]:
            memory.recall(question["question"])
        memory.catch_up()
        yield memory


def recall_shares(memory, data):
    for question in data["questions"]:
        hits = [hit.text for hit in memory.recall(question["question"], LIMIT).hits]
        yield share_found(hits, data["memories"], question)


def _ablate(memory, data, shares):
    shares["all signals"] += recall_shares(memory, data)
    for signal in (name for name in tuning.ENGLISH.weights if name not in _ONLY_UNASKED):
        with contextlib.ExitStack() as stack:
            for tuned in _TUNINGS:
                stack.enter_context(mock.patch.dict(tuned.weights, {signal: tuning.Weight(0, 0)}))
            shares[f"without {signal}"] += recall_shares(memory, data)


def note_hook_rates(memory, data, rates):
    for question in data["questions"]:
        hits = [hit.text for hit in bearing_on(memory, question["question"])]
        rates["evidence that the prompt brings"].append(share_found(hits, data["memories"], question))
        rates["related prompts that get nothing"].append(not hits)
    for prompt in unrelated_prompts(data):
        rates["unrelated prompts that get something"].append(bool(bearing_on(memory, prompt)))


def measure(folder, sets):
    """Two tables: recall@10 without each signal, and the hook's rates. Both have a column for each family of sets."""
    shares, rates = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for data in all_sets(sets):
        # Each question is asked once for each signal, and need be embedded only once.
        embed_once = functools.cache(Embedder.embed_query)
        with mock.patch.object(Embedder, "embed_query", embed_once), opened(folder, data) as memory:
            _ablate(memory, data, shares[family(data)])
            note_hook_rates(memory, data, rates[family(data)])
        with opened(folder, data, with_model=False) as memory:
            shares[family(data)]["without the model"] += recall_shares(memory, data)
            without_model = defaultdict(list)
            note_hook_rates(memory, data, without_model)
            for row, values in without_model.items():
                rates[family(data)][f"{row}, without the model"] += values
    return [
        {column: {row: float(mean(values)) for row, values in rows.items()} for column, rows in table.items()}
        for table in (shares, rates)
    ]
