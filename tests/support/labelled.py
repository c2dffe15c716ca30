"""The model-labelled memories that measure the profile and `similar`."""

from pathlib import Path
from statistics import mean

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
    taken = {hit.id for hit in profile.entries} | profile.repeats
    rest = labelled.pop("none")
    vital = [text for texts in labelled.values() for text in texts]
    return mean(ids[text] in taken for text in vital), mean(ids[text] in taken for text in rest)


def similar_rates(memory, name):
    """How often `similar` shows the entry that a new one contradicts or repeats, and appears on an unrelated one."""
    labelled = sections(name)
    pairs = [line.split(" | ") for label in ("contradicts", "repeats") for line in labelled[label]]
    earlier = [memory.writing.add(Addition(text)).id for text, _ in pairs]
    memory.catch_up()
    noise = mean(bool(memory.remember(text).similar) for text in labelled["unrelated"])
    shown = [{hit.id for hit in memory.remember(text).similar} for _, text in pairs]
    return mean(old in ids for old, ids in zip(earlier, shown, strict=True)), noise
