"""A new process goes on from the arrays that an earlier one saved in a large index."""

import contextlib

import pytest

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search.index.catalog import Catalog

from support.searching import english_model, entry, files_holding, index_rows, put_entries


@contextlib.contextmanager
def opened(home):
    with App(Config.load(str(home), "none")) as app:
        app.services.memory.catch_up()
        yield app


def answers(app):
    memory = app.services.memory
    hits = [hit.id for query in ("owl", "a bird of the night") for hit in memory.recall(query, 30).hits]
    return hits, [hit.id for hit in memory.list(tags=["zyxbarn"]).entries]


@pytest.mark.parametrize("with_model", [False, True])
def test_saved_arrays_give_the_answers_of_new_ones_and_go_with_an_erase(home, tmp_path, monkeypatch, with_model):
    if with_model:
        monkeypatch.setenv("SOUL_EMBEDDING_MODEL", str(english_model()))
    monkeypatch.setattr("soul_mcp.search.index.snapshot.SAVED_EVERY", 10)
    facts = [entry(f"{number:012x}", f"Owl {number} hunts mice.", number, tags=("zyxbarn",)) for number in range(12)]
    put_entries(home / "MEMORY.md", *facts)
    with opened(home) as app:
        answers(app)
    put_entries(home / "MEMORY.md", *facts[2:], entry("new", "The owl has left.", 99, replaces=(facts[5].id,)))

    loaded, derive = [], Catalog._derive
    monkeypatch.setattr(Catalog, "_derive", lambda catalog, ids: (loaded.extend(ids), derive(catalog, ids)))
    with opened(home) as app:
        from_saved = answers(app)
        assert 0 < len(loaded) < 10 and len(from_saved[1]) == 9
    monkeypatch.setattr("soul_mcp.search.index.snapshot._form", lambda: 0)
    with opened(home) as app:
        assert answers(app) == from_saved
        assert index_rows(app, "SELECT * FROM arrays")
        app.services.memory.forgetting.erasing("zyxbarn").carry_out()
        answers(app)
    assert not files_holding(tmp_path / "cache", "zyxbarn")
