"""The model-labelled memories that measure the profile and `similar`."""

import random
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from soul_mcp.memory.writing import Addition

DATA = Path(__file__).parents[1] / "data"


def sections(name):
    """The lines of a data file, by the label in brackets above them."""
    found = {}
    for line in (DATA / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = found.setdefault(line.strip("[]"), [])
        elif line and not line.startswith("#"):
            lines.append(line)
    return found


def profile_rates(memory, name):
    """The share that the profile takes of the memories that always matter, and of the rest."""
    labelled = sections(name)
    ids = {text: memory.writing.add(Addition(text)).id for texts in labelled.values() for text in texts}
    memory.catch_up()
    profile = memory.profile(budget=10**6)
    taken = profile.belonging
    rest = labelled.pop("none")
    vital = [text for texts in labelled.values() for text in texts]
    return mean(ids[text] in taken for text in vital), mean(ids[text] in taken for text in rest)


class Step(NamedTuple):
    """A memory to store, and the earlier one that it contradicts or repeats. One that is not `scored` is background."""

    text: str
    earlier: str | None = None
    scored: bool = True


def crowded_home(name):
    """One home for all pairs of a file: first their earlier memories, then the unrelated ones, then the later ones."""
    labelled = sections(name)
    pairs = [line.split(" | ") for label in ("contradicts", "repeats") for line in labelled[label]]
    steps = [Step(first, scored=False) for first, _ in pairs] + [Step(text) for text in labelled["unrelated"]]
    return [("crowded", steps + [Step(later, first) for first, later in pairs])]


def growing_homes(name, most_lines=100):
    """Homes that start empty, and get their memories in a random order. Longer ones are split into several."""
    chance, homes = random.Random(0), []
    for folder, lines in sections(name).items():
        chance.shuffle(lines)
        for start in range(0, len(lines), most_lines):
            timed = []
            for first, _, later in (line.partition(" | ") for line in lines[start : start + most_lines]):
                times = sorted(chance.random() for _ in range(2 if later else 1))
                timed += zip(times, (Step(first), Step(later, first)), strict=False)
            homes.append((folder, [step for _, step in sorted(timed)]))
    return homes


def remembered(app, homes):
    """Store each home as a project, and yield each scored step with the texts that `similar` shows."""
    for name, steps in homes:
        with tempfile.TemporaryDirectory() as parent:
            (Path(parent) / name / ".git").mkdir(parents=True)
            memory = app.at(Path(parent) / name).memory
            for at, step in enumerate(steps):
                shown = [hit.text for hit in memory.remember(step.text).similar]
                if not at:
                    memory.catch_up()
                elif step.scored:
                    yield step, shown


def similar_rates(app, homes):
    """How often `similar` shows the entry that a new one contradicts or repeats, and appears on an unrelated one."""
    results = list(remembered(app, homes))
    found = mean(step.earlier in shown for step, shown in results if step.earlier)
    return found, mean(bool(shown) for step, shown in results if not step.earlier)
