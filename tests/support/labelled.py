"""The model-labelled memories that measure the profile's judge and the detector of updates."""

import random
import re
import tempfile
from pathlib import Path
from statistics import mean

from soul_mcp.memory.writing import Addition

DATA = Path(__file__).parents[1] / "data"


def sections(*files):
    """The lines of data files, by the name in brackets above them. A line that opens with "#" is a comment."""
    found = {}
    for file in files:
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith("[") and line.endswith("]"):
                lines = found.setdefault(line[1:-1], [])
            elif line and not line.startswith("#"):
                lines.append(line.replace("\\n", "\n"))
    return found


def profile_rates(memory, name):
    """The share that the profile takes of the memories that always matter, and of the rest."""
    labelled = sections(DATA / f"{name}.txt")
    ids = {text: memory.writing.add(Addition(text)).id for texts in labelled.values() for text in texts}
    memory.catch_up()
    taken = memory.profile(budget=10**6).belonging
    rest = labelled.pop("none")
    vital = [text for texts in labelled.values() for text in texts]
    return mean(ids[text] in taken for text in vital), mean(ids[text] in taken for text in rest)


def lived(lines, chance):
    """A home's memories in a random order, each with the earlier ones that it "updates" or "repeats"."""
    timed = []
    for line in lines:
        parts = re.split(r" ([|=]) ", line)
        texts, labels = parts[::2], ["", *("updates" if mark == "|" else "repeats" for mark in parts[1::2])]
        times = sorted(chance.random() for _ in texts)
        timed += [(times[at], text, dict.fromkeys(texts[:at], labels[at])) for at, text in enumerate(texts)]
    return [(text, truth) for _, text, truth in sorted(timed)]


def crowded_home(name):
    """One home for all pairs of a file: first their earlier memories, then the unrelated ones, then the later ones."""
    labelled = sections(DATA / f"{name}.txt")
    pairs = [line.split(" | ") for label in ("contradicts", "repeats") for line in labelled[label]]
    steps = [(first, None) for first, _ in pairs] + [(text, {}) for text in labelled["unrelated"]]
    return [("crowded", steps + [(later, {first: "updates"}) for first, later in pairs])]


def growing_homes(name):
    chance = random.Random(0)
    return [(folder, lived(lines, chance)) for folder, lines in sections(DATA / f"{name}.txt").items()]


def remembered(app, homes):
    """Store each home as a project. Yields its memory, and each step's truth with the texts that `similar` shows."""
    for name, steps in homes:
        with tempfile.TemporaryDirectory() as parent:
            (Path(parent) / name / ".git").mkdir(parents=True)
            memory, results = app.at(Path(parent) / name).memory, []
            for at, (text, truth) in enumerate(steps):
                shown = [hit.text for hit in memory.remember(text).similar]
                if not at:
                    memory.catch_up()
                elif truth is not None:
                    results.append((truth, shown))
            yield memory, results


def similar_rates(app, homes):
    """The share of updates that `similar` finds, of other memories that get it, and of its rows that are right."""
    results = [result for _, own in remembered(app, homes) for result in own]
    found = mean(not truth.keys().isdisjoint(shown) for truth, shown in results if truth)
    right = mean(text in truth for truth, shown in results for text in shown)
    return found, mean(bool(shown) for truth, shown in results if not truth), right
