"""The model-labelled set of unrelated facts, and how a memory does on it."""

from pathlib import Path
from statistics import mean


def read_facts():
    """Memories, (question, its memory) pairs, and unrelated prompts."""
    memories, questions, unrelated = [], [], []
    for line in (Path(__file__).parents[1] / "data" / "facts.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("?"):
            questions.append((line[2:], memories[-1]))
        elif line.startswith("!"):
            unrelated.append(line[2:])
        elif not line.startswith("#"):
            memories.append(line)
    return memories, questions, unrelated


def rates(memory):
    """Stores the set in `memory` and asks it. The hook's figures are those of strict recall."""
    memories, questions, unrelated = read_facts()
    for text in memories:
        memory.remember(text)
    memory.catch_up()

    def texts(question, **options):
        return [hit.text for hit in memory.recall(question, **options).hits]

    answers = [(texts(question), wanted) for question, wanted in questions]
    return {
        "found": mean(wanted in hits for hits, wanted in answers),
        "first": mean(hits[:1] == [wanted] for hits, wanted in answers),
        "unrelated_hits": mean(len(texts(prompt)) for prompt in unrelated),
        "hook_missed": mean(wanted not in texts(question, limit=3, strict=True) for question, wanted in questions),
        "hook_false": mean(bool(texts(prompt, limit=3, strict=True)) for prompt in unrelated),
    }
