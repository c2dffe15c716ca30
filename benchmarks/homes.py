"""Seeded homes and questions. Words are drawn from the embedding model's vocabulary by Zipf's law."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import accumulate

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL, cache_folder
from soul_mcp.search.embedding.model import model_source
from soul_mcp.store import entries


class Texts:
    def __init__(self, seed):
        source = model_source(DEFAULT_EMBEDDING_MODEL, cache_folder())
        if not source.load(wait=600):
            raise SystemExit(source.problem)
        vocabulary = json.loads((source.folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        # The vocabulary is in order of frequency.
        self._words = [word for word in vocabulary if word.isascii() and word.isalpha() and len(word) > 1]
        self._weights = list(accumulate(1 / (rank + 2) for rank in range(len(self._words))))
        self.random = random.Random(seed)

    def words(self, least, most):
        count = self.random.randint(least, most)
        return " ".join(self.random.choices(self._words, cum_weights=self._weights, k=count))

    def sentence(self):
        return self.words(8, 24).capitalize() + "."

    def question(self, about):
        """Four words of a text, among others."""
        return f"what {' '.join(self.random.sample(about.split(), 4))} {self.words(2, 4)}?"


def write_entries(home, texts, count, distinct):
    """Half are plain facts and half turns of talk, in sittings of twenty. Gives the distinct texts."""
    labels = ("User: ", "Guide: ", "", "")
    pool = [labels[n // 20 % 2 * 2 + n % 2] + texts.sentence() for n in range(min(count, distinct))]
    start = datetime(2026, 1, 1, tzinfo=UTC) - timedelta(hours=4 * (count // 20))
    home.mkdir(parents=True)
    with (home / "MEMORY.md").open("wb") as file:
        for n in range(count):
            when = start + timedelta(hours=4 * (n // 20), minutes=n % 20)
            file.write(b"\n" + entries.render(entries.Entry(f"{n:012x}", pool[n % len(pool)], when)))
    return pool


def write_vault(home, texts, count, distinct):
    """Notes in a hundred folders, a tenth of them under knowledge/."""
    pool = [" ".join(texts.sentence() for _ in range(3)) for _ in range(min(count, distinct // 3))]
    for n in range(count):
        folder = home / ("knowledge" if n % 10 == 0 else "notes") / f"topic-{n % 100}"
        folder.mkdir(parents=True, exist_ok=True)
        note = f"---\ntags: [{texts.words(1, 1)}]\n---\n{pool[n % len(pool)]}\n"
        (folder / f"{texts.words(2, 2)} {n}.md").write_text(note, encoding="utf-8")
    return pool


def write_export(file, texts, count):
    """A Claude.ai export of `count` messages."""
    chats = [
        {
            "uuid": f"{file.stem}-{chat}",
            "name": texts.words(2, 4),
            "created_at": (when := (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=5 * chat)).isoformat()),
            "chat_messages": [
                {"sender": ("human", "assistant")[n % 2], "text": texts.sentence(), "created_at": when}
                for n in range(20)
            ],
        }
        for chat in range(count // 20)
    ]
    file.write_text(json.dumps(chats), encoding="utf-8")
