"""The embedding model: how it is used, when a home changes it, and when texts get their vectors."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from tokenizers import Tokenizer, models

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.search import Scope
from soul_mcp.search.embedding import slimming
from soul_mcp.search.embedding.embedder import Embedder
from soul_mcp.search.embedding.folder import ModelFolder
from soul_mcp.search.embedding.model import ModelSource

from support.harness import eventually, put, serve, texts
from support.searching import english_model, entry, index_rows, put_entries

ENGLISH = ["My dog is called Biscuit.", "The build takes four minutes.", "I like green tea."]
GERMAN = [
    "Ich wohne seit drei Jahren in Leipzig und arbeite bei der Bahn.",
    "Meine Schwester hat im Mai Geburtstag und wünscht sich ein Buch.",
    "Wir fahren im Sommer mit den Kindern an die Ostsee.",
]
GERMAN_QUESTIONS = ["Wie heißt mein Hund?", "Wie lange dauert der Build bei uns?", "Was trinke ich am liebsten?"]


def copy_of_model(folder, **settings):
    """The English weights under the multilingual model's file name, with these files of settings."""
    (folder / "onnx").mkdir(parents=True)
    shutil.copy(english_model() / "tokenizer.json", folder)
    shutil.copy(english_model() / "onnx" / "model_quantized.onnx", folder / "onnx" / "model_quint8_avx2.onnx")
    put(folder / "1_Pooling" / "config.json", settings.get("pooling", {}))
    put(folder / "config_sentence_transformers.json", {"prompts": settings.get("prompts", {})})
    return folder


@pytest.fixture(scope="module")
def second_model(tmp_path_factory):
    """Stands in for the multilingual model, which is too large to download for a test."""
    return copy_of_model(tmp_path_factory.mktemp("model"), pooling={"pooling_mode_cls_token": True}).resolve()


@pytest.fixture
def opened(home, tmp_path, second_model):
    def open_app(multilingual=second_model, background=False):
        names = {"embedding_model": str(english_model()), "multilingual_model": multilingual and str(multilingual)}
        return App(Config(home, tmp_path / "cache", project="none", **names), background)

    return open_app


def store(home, sentences):
    put_entries(home / "MEMORY.md", *(entry(f"e{number}", text) for number, text in enumerate(sentences)))


def ask(app, question):
    return [hit.text for hit in app.search.find(question, Scope(), 3).hits]


def test_a_home_changes_its_model_once_another_language_is_more_than_incidental(home, opened, second_model):
    store(home, ENGLISH + GERMAN[:1])
    with opened() as app:
        assert app.search.status(None).model == str(english_model())
        store(home, ENGLISH + GERMAN)
        status = app.search.status(None)
        assert (status.model, status.index_ready) == (str(second_model), False) and "memories" in status.model_reason
        assert ask(app, "green tea")[0] == ENGLISH[2] and app.search.status(None).index_ready
    store(home, ENGLISH)
    status.index_path.unlink()
    with opened() as app:
        assert app.search.status(None).model == str(second_model)


def test_a_few_foreign_texts_in_a_large_english_home_are_incidental(home, opened):
    store(home, [f"Crate {number} is in the shed." for number in range(100)] + GERMAN)
    with opened() as app:
        assert app.search.status(None).model == str(english_model())


def test_questions_count_across_processes(home, opened, second_model):
    store(home, ENGLISH)
    with opened() as server:
        for typed in range(len(GERMAN_QUESTIONS[1]) - 8, len(GERMAN_QUESTIONS[1])):
            ask(server, GERMAN_QUESTIONS[1][:typed])
        for question in GERMAN_QUESTIONS[::2]:
            assert server.search.status(None).model == str(english_model())
            with opened() as command:
                ask(command, question)
        status = server.search.status(None)
        assert status.model == str(second_model) and "asked" in status.model_reason


@pytest.mark.parametrize("memories_call_for_it", [False, True])
def test_a_home_that_changed_for_its_questions_goes_back(home, opened, second_model, memories_call_for_it):
    store(home, ENGLISH)
    with opened() as app, opened() as other:
        for question in GERMAN_QUESTIONS:
            ask(app, question)
        store(home, ENGLISH + GERMAN * memories_call_for_it)
        for number in range(49):
            ask(app, f"Where is crate {number}?")
        assert app.search.status(None).model == other.search.status(None).model == str(second_model)
        assert ask(app, "What do I like to drink?")[0] == ENGLISH[2]
        wanted = str(second_model if memories_call_for_it else english_model())
        assert app.search.status(None).model == other.search.status(None).model == wanted


@pytest.mark.parametrize("missing", [True, False])
def test_all_goes_on_without_the_multilingual_model(home, tmp_path, opened, missing):
    store(home, ENGLISH + GERMAN)
    with opened(tmp_path / "nowhere" if missing else None) as app:
        assert ask(app, "What is the name of my pet?")[0] == ENGLISH[0]
        status = app.search.status(None)
        assert (status.model, status.index_ready, status.model_problem) == (str(english_model()), True, None)
        assert ("could not be loaded" in status.model_reason) == missing


def test_a_model_is_not_trusted_on_a_script_that_it_cannot_read(home, opened):
    facts = ["我对花生过敏。", "我的妹妹住在上海。", "Моя собака любит морковь."]
    store(home, ENGLISH + facts)
    with opened(None) as app:
        assert ask(app, "妹妹住在哪里？")[0] == facts[1] and ask(app, "собака") == [facts[2]]
        assert app.search.status(None).index_ready
        assert index_rows(app, "SELECT count(*) FROM vectors WHERE vector != x''") == [(len(ENGLISH),)]


def test_pooling_and_prefixes_come_from_the_models_files(tmp_path, second_model):
    prompts = {"query": "question: ", "document": "text: "}
    plain, first_token, prefixed = (
        Embedder(ModelFolder.read(folder))
        for folder in (english_model(), second_model, copy_of_model(tmp_path, prompts=prompts))
    )
    assert len({plain.key, first_token.key, prefixed.key}) == 3
    assert plain.embed_query("owls").whole @ first_token.embed_query("owls").whole < 0.9
    assert np.allclose(prefixed.embed_query("owls").whole, plain.embed_query("question: owls").whole)
    assert set(prefixed.embed_query("owls").words) == {"owls"}
    assert prefixed.encode("Owls hunt.").vector == plain.encode("text: Owls hunt.").vector


def test_remember_waits_for_no_model_and_embeds_its_text_once(opened, monkeypatch):
    embedded, encode = [], Embedder.encode
    monkeypatch.setattr(
        Embedder, "encode", lambda self, text, *rest: embedded.append(text) or encode(self, text, *rest)
    )
    with opened() as app:
        memory = app.services.memory
        with monkeypatch.context() as patched:
            patched.setattr(ModelSource, "load", lambda *_: pytest.fail("remember asked for the model"))
            memory.remember("The shop keeps its orders in MongoDB.")
        memory.recall("orders")
        stored = memory.remember("The shop keeps its orders in Postgres.")
        assert [hit.text for hit in stored.similar] == ["The shop keeps its orders in MongoDB."]
        assert memory.status().index_ready and len(embedded) == 2


def test_an_idle_server_embeds_what_a_pull_brings(home, tmp_path):
    store(home, ENGLISH)
    with serve(home, env={"SOUL_EMBEDDING_MODEL": str(english_model())}) as soul:
        soul.ok("context", "wake")
        store(home, ENGLISH + [f"Crate {number} is in the shed." for number in range(12)])
        with closing(sqlite3.connect(next((tmp_path / "cache").rglob("*.sqlite")))) as db:
            eventually(lambda: db.execute("SELECT count(*) FROM vectors").fetchone() == (15,), 60)


def test_a_prompt_finds_by_meaning_what_no_server_has_embedded(home, opened):
    store(home, ENGLISH + [f"Crate {number} is in the shed." for number in range(12)])
    with opened() as hook:
        hook.search.find("What is the name of my pet?", Scope(), 3, unasked=True)
        assert hook.search.status(None).index_ready


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let a working directory be deleted")
def test_recall_with_the_default_model_after_the_working_directory_is_deleted(home, tmp_path, monkeypatch):
    english_model()
    store(home, ENGLISH)
    monkeypatch.delenv("SOUL_EMBEDDING_MODEL")
    (worktree := tmp_path / "worktree").mkdir()
    with serve(home, cwd=worktree) as soul:
        worktree.rmdir()
        assert texts(soul, "What is the name of my pet?")[0] == ENGLISH[0]
        assert soul.ok("memory", "stats")["mode"] == "hybrid"


def test_a_slimmed_tokenizer_gives_the_same_tokens(tmp_path, monkeypatch):
    dice = random.Random(1)
    tokens = [*"abc", *sorted({"".join(dice.choices("abc", k=dice.randint(2, 6))) for _ in range(400)})]
    dice.shuffle(tokens)
    merges = [(token[:at], token[at:]) for token in tokens for at in range(1, len(token))]
    merges = [merge for merge in merges if set(merge) <= set(tokens)]
    file = tmp_path / "tokenizer.json"
    Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges)).save(str(file))
    monkeypatch.setattr(slimming, "_LARGE_BYTES", 0)
    assert slimming.is_due(file, tmp_path)
    slimming.slim(file, tmp_path)
    copy = slimming.best_copy(file, tmp_path)
    assert not slimming.is_due(file, tmp_path) and len(json.loads(copy.read_bytes())["model"]["merges"]) < len(tokens)
    whole, slim = (Tokenizer.from_file(str(path)).compile() for path in (file, copy))
    for text in [*tokens, *("".join(dice.choices("abc", k=40)) for _ in range(500))]:
        assert slim.encode(text).ids == whole.encode(text).ids
