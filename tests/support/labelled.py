"""The model-labelled memories that measure the profile and `similar`."""

from pathlib import Path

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
