"""Nothing fails silently: work that nobody watches shows in `doctor` and `wake` until it succeeds."""

import json
import time

import pytest
from click.testing import CliRunner

from soul_mcp.app import App
from soul_mcp.cli.main import cli
from soul_mcp.config import Config
from soul_mcp.search.upkeep import Upkeep
from soul_mcp.store.failing import Failing

from support.harness import TOKEN, Answer, embed, eventually, put
from support.learning import record


def in_doctor(home):
    report = json.loads(CliRunner().invoke(cli, ["doctor", "--home", str(home), "--json"]).stdout)
    return [(row["level"], row["message"]) for row in report["findings"] if row["check"] == "background"]


def in_wake(soul):
    return {problem["code"]: problem["message"] for problem in soul.ok("context", "wake").get("problems", [])}


def test_a_failing_flow_is_told_with_its_cause_and_cost_until_it_succeeds(home, endpoint):
    endpoint.script(Answer(status=401), Answer(refusal=True))
    with embed(home, env=endpoint.env(SOUL_FLOW_ENABLED="1")) as soul:

        def flow():
            eventually(lambda: soul.call("soul", "flow")["status"] == "ok")

        flow()
        assert "401" in eventually(lambda: in_wake(soul).get("flow_failed"))
        flow()
        eventually(lambda: "2 times" in in_wake(soul)["flow_failed"])
        message = in_wake(soul)["flow_failed"]
        assert "has spent 2 model calls and 18 tokens" in message and in_doctor(home) == [("fault", message)]
        flow()
        eventually(lambda: not in_wake(soul))
    assert not in_doctor(home)


@pytest.mark.parametrize("is_a_bug", [False, True])
def test_failing_learning_is_told(home, endpoint, monkeypatch, is_a_bug):
    monkeypatch.setattr("soul_mcp.voice.settings.LEAST_DELAY", 0.1)
    if is_a_bug:
        monkeypatch.setattr("soul_mcp.learning.runs.LearningJob.work", lambda _: 1 / 0)
    endpoint.default = Answer(status=500)
    record(home, "I keep bees, and I am allergic to their stings.")
    App(Config.load(str(home))).services.home.settings.write({"delay_seconds": 0.1})
    with embed(home, env=endpoint.env(SOUL_LEARN_ENABLED="1")) as soul:
        message = eventually(lambda: in_wake(soul).get("learning_failed"))
    assert "ZeroDivisionError" in message if is_a_bug else "500" in message and "1 model call" in message


def test_failing_indexing_is_told_until_it_succeeds(home, monkeypatch):
    with App(Config.load(str(home)), background=True) as app:
        with monkeypatch.context() as patched:
            patched.setattr(Upkeep, "_work", lambda *_: 1 / 0)
            app.search._upkeep.wake()
            assert "ZeroDivisionError" in eventually(app.services.home.failures)[0].message
        app.search._upkeep.wake()
        eventually(lambda: not app.services.home.failures())


def test_work_that_is_no_longer_tried_becomes_a_note_and_keeps_no_secret(home, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: 1_700_000_000)
        Failing.in_home(home, "sync").add(f"https://me:{TOKEN}@example.com refused.")
    ((level, message),) = in_doctor(home)
    assert level == "note" and "refused" in message
    assert TOKEN not in (home / ".state/failing/sync.json").read_text("utf-8")
    with embed(home) as soul:
        assert not in_wake(soul)


@pytest.mark.parametrize("damage", ["", "[]", {"work": "sync"}, {"tries": "many"}, {"first": 1e99}, {"work": 1}])
def test_a_damaged_record_is_replaced(home, damage):
    failing, file = Failing.in_home(home, "sync"), home / ".state/failing/sync.json"
    failing.add("First.")
    is_one_field = isinstance(damage, dict) and damage != {"work": "sync"}
    put(file, json.loads(file.read_bytes()) | damage if is_one_field else damage)
    assert failing.read() is None
    failing.add("Second.")
    assert (failing.read().tries, failing.read().cause) == (1, "Second.")
