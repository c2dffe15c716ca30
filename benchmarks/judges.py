"""Measures the profile's judge and the detector of updates on lines that were written after the last fit.

Both use the model that SOUL_EMBEDDING_MODEL names. With "off", they go by words alone.
"""

import contextlib
import tempfile
from dataclasses import replace
from statistics import mean

from soul_mcp.app import App
from soul_mcp.config import Config
from tests.support.labelled import growing_homes, profile_rates, remembered


@contextlib.contextmanager
def empty_home():
    with (
        tempfile.TemporaryDirectory() as folder,
        App(replace(Config.load(f"{folder}/home", "none"), multilingual_model=None)) as app,
    ):
        yield app


def measure_profile():
    with empty_home() as app:
        vital, decoys = profile_rates(app.services.memory, "profile-unseen")
    print(f"The profile takes {vital:.1%} of what always matters, and {decoys:.1%} of the decoys.")


def measure_updates():
    """`later` is measured by asking for each memory in its own words."""
    homes, found, of_similar, of_later = growing_homes("updates-unseen"), [], [], []
    with empty_home() as app:
        for (memory, results), (_, steps) in zip(remembered(app, homes), homes, strict=True):
            found += [not truth.keys().isdisjoint(shown) for truth, shown in results if truth]
            of_similar += [text in truth for truth, shown in results for text in shown]
            truths = dict(steps)
            pairs = {(hit.text, hit.later.text) for text in truths for hit in memory.recall(text).hits if hit.later}
            of_later += [old in truths[new] for old, new in pairs]
    print(f"similar finds {mean(found):.1%} of {len(found)} updates.")
    for name, rights in (("similar", of_similar), ("later", of_later)):
        print(f"Of the {len(rights)} pairs that {name} shows, {mean(rights):.1%} are right.")


if __name__ == "__main__":
    measure_profile()
    measure_updates()
