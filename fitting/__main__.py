"""Fits judges, prints how they do under cross-validation, and writes their weights."""

import argparse
import importlib

from fitting.regression import FAMILIES

# Each is a module of this package with a function `fit(family)`.
JUDGES = []

parser = argparse.ArgumentParser(prog="python -m fitting", description=__doc__)
parser.add_argument("--judge", choices=JUDGES, action="append", help="all, unless given")
parser.add_argument("--family", choices=FAMILIES, action="append", help="all, unless given")
arguments = parser.parse_args()
for name in arguments.judge or JUDGES:
    for family in arguments.family or FAMILIES:
        print(f"{name}, {family}:")
        importlib.import_module(f"fitting.{name}").fit(family)
