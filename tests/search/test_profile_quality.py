"""How well the profile and `similar` judge the model-labelled memories, which are in tests/data."""

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.labelled import crowded_home, growing_homes, profile_rates, remembered, similar_rates
from support.searching import english_model


@pytest.fixture
def app(home, monkeypatch, request):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()) if request.param == "model" else "off")
    with App(Config.load(str(home), "none")) as app:
        yield app


def shown_for(app, facts):
    """What `similar` shows for each fact but the first."""
    homes = remembered(app, [("shopfront", [(fact, {}) for fact in facts])])
    return [shown for _, results in homes for _, shown in results]


@pytest.mark.parametrize(("app", "least"), [("model", 0.9), ("words", 0.7)], indirect=["app"])
def test_the_profile_takes_what_always_matters_and_little_else(app, least):
    vital, rest = profile_rates(app.services.memory, "profile-held-out")
    assert vital >= least and rest < 0.05


@pytest.mark.parametrize(
    ("app", "homes", "least"),
    [
        ("model", crowded_home("similar-held-out"), 0.75),
        ("model", growing_homes("similar-homes-held-out"), 0.72),
        ("words", crowded_home("similar-held-out"), 0.5),
        ("words", growing_homes("similar-homes-held-out"), 0.45),
    ],
    indirect=["app"],
)
def test_similar_shows_what_a_new_entry_contradicts_or_repeats(app, homes, least):
    shown, unrelated, _ = similar_rates(app, homes)
    assert shown >= least and unrelated < 0.15


@pytest.mark.parametrize("app", ["model", "words"], indirect=True)
def test_sharing_the_projects_name_does_not_make_entries_similar(app):
    facts = [
        "The shopfront shop runs on MongoDB and Express.",
        "Shopfront staging is on port 5544.",
        "Next up in shopfront is gift cards.",
        "Shopfront's logo is green.",
        "Shopfront staging is on port 6001.",
    ]
    assert shown_for(app, facts) == [[], [], [], ["Shopfront staging is on port 5544."]]


@pytest.mark.parametrize("app", ["model", "words"], indirect=True)
def test_finished_work_shows_the_entry_that_planned_it(app):
    plan = "Gift cards are dropped; shopfront work now starts on the wishlist."
    facts = [plan, "The wishlist must work without login.", "The wishlist API is done; the wishlist UI is next."]
    assert plan in shown_for(app, facts)[-1]


@pytest.mark.parametrize("app", ["model", "words"], indirect=True)
def test_a_fact_that_was_stored_many_times_is_still_shown(app):
    copies = [f"Dunning mails go out after {days} days." for days in range(10, 18)]
    assert all(shown_for(app, copies))


@pytest.mark.parametrize("app", ["model"], indirect=True)
def test_the_profile_takes_few_hard_decoys(app):
    vital, decoys = profile_rates(app.services.memory, "profile-decoys")
    assert vital >= 0.9 and decoys < 0.13
