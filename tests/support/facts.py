"""The model-labelled sets in tests/data, in the shape that the benchmarks take."""

from pathlib import Path

DATA = Path(__file__).parents[1] / "data"


def _lines(name):
    lines = (DATA / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def read_sets(name):
    """The homes of one file. Each has `memories`, `questions` with their `evidence`, and `unrelated` prompts."""
    sets = []
    for line in _lines(name):
        mark, rest = line[0], line[2:]
        if mark == "=" or not sets:
            title = f"{name}-{rest}" if mark == "=" else name
            sets.append({"name": title, "memories": [], "questions": [], "unrelated": []})
        if mark == "?":
            sets[-1]["questions"].append({"question": rest, "evidence": [sets[-1]["memories"][-1]["id"]]})
        elif mark == "!":
            sets[-1]["unrelated"].append(rest)
        elif mark != "=":
            sets[-1]["memories"].append({"id": line, "text": line, "when": "2026-01-01"})
    return sets


def read_updates():
    """Triples of a fact, a later fact that updates it, and a question for both."""
    return [tuple(line.split(" | ")) for line in _lines("updates")]
