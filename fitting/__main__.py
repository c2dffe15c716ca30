"""Fits judges, prints how they do under cross-validation, and writes their weights."""

import argparse
import importlib
from pathlib import Path

from fitting.regression import FAMILIES

# Each is a module of this package with a function `fit(family)`.
JUDGES = ["profile", "updates", "telling"]

parser = argparse.ArgumentParser(prog="python -m fitting", description=__doc__)
parser.add_argument("--judge", choices=JUDGES, action="append", help="all, unless given")
parser.add_argument("--family", choices=FAMILIES, action="append", help="all, unless given")
parser.add_argument("chat_sets", type=Path, nargs="*", help="for telling: JSON sets of turns with `keep` labels")
arguments = parser.parse_args()
for name in arguments.judge or JUDGES:
    for family in arguments.family or FAMILIES:
        print(f"{name}, {family}:")
        more = {"chat_sets": arguments.chat_sets} if name == "telling" else {}
        importlib.import_module(f"fitting.{name}").fit(family, **more)
