"""Groups of entries that repeat or contradict each other, and settling them."""

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config

from support.searching import english_model


@pytest.fixture(params=["words", "model"])
def memory(home, monkeypatch, request):
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()) if request.param == "model" else "off")
    with App(Config.load(str(home))) as app:
        yield app.services.memory


def test_a_group_is_shown_until_it_is_settled(memory):
    texts = ["I live in Leeds.", "The boiler is old.", "We moved to Porto.", "I like green tea.", "I like black tea."]
    leeds, _, porto, green, black = (memory.remember(text).id for text in texts)
    assert [[hit.id for hit in group] for group in memory.tidying.groups()] == [[black, green], [porto, leeds]]
    memory.tidying.mark_distinct([green, black])
    memory.tidying.keep_one(porto, [leeds])
    assert memory.tidying.groups() == []
    assert {hit.text for hit in memory.list().entries} == set(texts[1:])
