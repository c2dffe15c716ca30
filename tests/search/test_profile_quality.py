"""How well the profile and `similar` judge the model-labelled memories, which are in tests/data."""

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.labelled import profile_rates, similar_rates
from support.searching import english_model


@pytest.fixture
def memory(home, monkeypatch, request):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()) if request.param == "model" else "off")
    with App(Config.load(str(home), "none")) as app:
        yield app.services.memory


@pytest.mark.parametrize(("memory", "least"), [("model", 0.9), ("words", 0.7)], indirect=["memory"])
def test_the_profile_takes_what_always_matters_and_little_else(memory, least):
    vital, rest = profile_rates(memory, "profile-held-out")
    assert vital >= least and rest < 0.05


@pytest.mark.parametrize(
    ("memory", "part", "least"),
    [("model", "fitted", 0.85), ("model", "held-out", 0.78), ("words", "held-out", 0.35)],
    indirect=["memory"],
)
def test_similar_shows_what_a_new_entry_contradicts_or_repeats(memory, part, least):
    shown, unrelated = similar_rates(memory, f"similar-{part}")
    assert shown >= least and unrelated < 0.15
