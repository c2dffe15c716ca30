import contextlib
import sys
import threading
import time

import pytest

from soul_mcp.config import Config
from soul_mcp.context import notification
from soul_mcp.store import layout
from soul_mcp.store.home import Home

from support import harness
from support.harness import Answer, embed, eventually, put_all, serve
from support.voice import voice_log

DELAY = 0.2


@pytest.fixture
def opened(home):
    return Home.open(Config.load(str(home)))


@pytest.fixture
def hurried(opened, monkeypatch):
    """The real timer, with a delay shorter than a user may set."""
    monkeypatch.setattr("soul_mcp.voice.settings.LEAST_DELAY", DELAY)
    opened.settings.write({"delay_seconds": DELAY})


def gate(endpoint, **more):
    return endpoint.env(SOUL_FLOW_ENABLED="Yes", **more)


def flow(soul):
    """Start a flow once the last has let go, and give its notification when it rides on a result."""
    started = eventually(lambda: (result := soul.call("soul", "flow")).get("error_code") != "BUSY" and result)
    assert started["status"] == "ok", started
    return started.get("notification") or eventually(lambda: soul.ok("soul", "settings").get("notification"))


def molt(soul, *summaries):
    return [soul.ok("context", "molt", summary=summary)["journal"] for summary in summaries]


@pytest.mark.parametrize("value", ["", "0", "off", "enabled"])
def test_a_shut_gate_does_no_work(home, endpoint, value):
    with embed(home, env=endpoint.env(SOUL_FLOW_ENABLED=value)) as soul:
        result = soul.call("soul", "flow")
    assert (result["status"], result["enabled"], result["env_var"]) == ("disabled", False, "SOUL_FLOW_ENABLED")
    assert not endpoint.requests and not home.exists()


def test_the_most_relevant_past_selves_speak_at_once(home, endpoint):
    together = threading.Barrier(3, timeout=20)
    endpoint.default = lambda _: f"Voice {together.wait()}"
    with embed(home, env=gate(endpoint)) as soul:
        put_all(home, {"SOUL.md": "I was young.", layout.PAD: "an early plan"})
        past = molt(soul, "Moved the walrus cluster.", "Backed up the walrus cluster.", "Painted a fence.", "Baked.")
        put_all(home, {"SOUL.md": "I am grown.", layout.PAD: "Upgrade the walrus cluster"})
        voices = flow(soul)["voices"]
        assert soul.ok("memory", "recall", query="Voice")["hits"] == []
    assert sorted(voice["text"] for voice in voices) == ["Voice 0", "Voice 1", "Voice 2"]
    assert voices[0]["voice"] == "present" and {voice["past_self"] for voice in voices[1:]} == set(past[:2])
    earlier = [request.text for request in endpoint.requests if "I am grown." not in request.text]
    assert len(earlier) == 2
    assert all("I was young." in text and "an early plan" in text and "Upgrade the" in text for text in earlier)
    (row,) = voice_log(home)
    assert (row["kind"], row["input_tokens"], len(row["voices"])) == ("flow", 33, 3)


def test_one_failure_keeps_the_other_voices(home, endpoint):
    endpoint.default = lambda request: Answer(status=500) if "Summary as of" in request.text else "Carry on."
    with embed(home, env=gate(endpoint)) as soul:
        molt(soul, "The only molt.")
        present, past = flow(soul)["voices"]
    assert present["text"] == "Carry on." and "500" in past["error"]
    assert len(endpoint.requests) == 2


def test_a_running_flow_makes_every_host_busy_and_ends_with_its_server(home, endpoint):
    endpoint.default = Answer(hang=True)
    with embed(home, env=gate(endpoint)) as other:
        with embed(home, env=gate(endpoint)) as soul:
            soul.ok("soul", "flow")
            eventually(lambda: endpoint.requests)
            assert [host.call("soul", "flow")["error_code"] for host in (soul, other)] == ["BUSY", "BUSY"]
        assert endpoint.requests[0].dropped.wait(20)
        other.ok("soul", "flow")


def test_a_notification_rides_once_and_stays_until_dismissed(home, opened):
    notification.publish(opened, [{"voice": "present", "text": "Mind the gap. " * 2000}])
    with embed(home) as soul, embed(home) as other:
        assert "notification" not in soul.ok("soul", "manual") | soul.ok("psyche", "pad")
        for host in (soul, other):
            assert "Advice" in host.ok("files", "list")["notification"]["note"]
            assert "notification" not in host.ok("files", "list")
        notification.mark_shown(opened, notification.unshown(opened, 1_000)["id"])
        assert not notification.unshown(opened, 1_000)
        assert soul.ok("context", "wake")["notification"]["voices"][0]["cut_off"]
        assert "Mind the gap." in soul.resource("soul://notification")
        assert soul.ok("soul", "dismiss")["dismissed"]
        assert "notification" not in other.ok("context", "wake")
        assert "Mind the gap." not in other.resource("soul://notification")


@pytest.mark.parametrize("stored", ["{", '{"voices": 3}'])
def test_a_damaged_notification_fails_no_call(home, stored):
    put_all(home, {".state/notification.json": stored})
    with embed(home) as soul:
        assert [row["path"] for row in soul.ok("context", "wake")["problems"]] == [".state/notification.json"]
        soul.ok("soul", "dismiss")
        assert soul.ok("context", "wake")["problems"] == []


def test_the_daily_cap_counts_failures_and_every_project(home, opened, endpoint, tmp_path):
    endpoint.default = Answer(status=500)
    env = gate(endpoint, SOUL_FLOW_DAILY_CALLS="4")
    with embed(home, env=env) as soul, embed(home, env=env, project=str(tmp_path)) as other:
        molt(soul, "One.", "Two.")
        flow(soul)
        assert ["spent" in voice["error"] for voice in flow(soul)["voices"]] == [False, True, True]
        assert [host.call("soul", "flow")["error_code"] for host in (soul, other)] == ["NOT_ALLOWED"] * 2
        assert len(endpoint.requests) == 4
        opened.flow_budget.update(lambda budget: budget | {"day": "2020-01-01"})
        flow(other)
        assert len(endpoint.requests) == 5


def test_a_read_only_server_runs_no_flow(home, opened, endpoint, hurried):
    opened.activity.add(action="remember", reasoning="something new")
    with embed(home, env=gate(endpoint), read_only=True) as soul:
        assert soul.call("soul", "flow")["error_code"] == "NOT_ALLOWED"
        time.sleep(3 * DELAY)
    assert not endpoint.requests


def test_the_timer_fires_once_for_each_spell_of_activity(home, opened, endpoint, hurried):
    with embed(home, env=gate(endpoint)) as soul:
        for fires in (0, 1):
            soul.ok("memory", "recall", query="reading is no activity")
            time.sleep(3 * DELAY)
            assert len(endpoint.requests) == fires
            opened.activity.add(action="capture", reasoning=f"a turn in another process, number {fires}")
            eventually(lambda: len(voice_log(home)) > fires)  # noqa: B023
    assert "number 1" in endpoint.requests[1].text


@pytest.mark.parametrize("by", ["own calls", "another process"])
def test_the_timer_waits_for_quiet(home, opened, endpoint, hurried, by):
    opened.settings.write({"delay_seconds": 1.5})
    with embed(home, env=gate(endpoint)) as soul:
        opened.activity.add(action="remember", reasoning="something new")
        for _ in range(20):
            soul.ok("soul", "settings") if by == "own calls" else opened.activity.add(
                action="remember", reasoning="more"
            )
            time.sleep(0.1)
        assert not opened.flow_state.read()
        eventually(lambda: endpoint.requests)


def test_failures_back_off_until_a_success(home, opened, endpoint, hurried):
    endpoint.script(Answer(status=500))
    opened.flow_state.write({"failures": 9})
    with embed(home, env=gate(endpoint)) as soul:
        soul.ok("memory", "remember", text="First.")
        eventually(opened.notification.read)
        soul.ok("memory", "remember", text="Second.")
        time.sleep(4 * DELAY)
        assert len(endpoint.requests) == 1
        opened.flow_state.update(lambda state: state | {"fired": state["fired"] - DELAY * 2**10})
        eventually(lambda: opened.flow_state.read()["failures"] == 0)
    assert len(endpoint.requests) == 2


def test_three_processes_fire_once(home, opened, endpoint, hurried, monkeypatch):
    start = f"import soul_mcp.voice.settings as s, soul_mcp.__main__ as m; s.LEAST_DELAY = {DELAY}; m.main()"
    monkeypatch.setattr(harness, "command", lambda home: [sys.executable, "-c", start, "serve", "--home", str(home)])
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(serve(home, env=gate(endpoint))) for _ in range(3)]
        for host in hosts:
            host.ok("soul", "settings")
        opened.activity.add(action="remember", reasoning="something new")
        eventually(opened.notification.read, 60)
        time.sleep(5 * DELAY)
        assert all("notification" in host.ok("soul", "settings") for host in hosts)
    assert len(endpoint.requests) == opened.flow_budget.read()["calls"] == 1


def test_a_molt_is_no_past_self_until_the_pad_has_changed(home, endpoint):
    with embed(home, env=gate(endpoint)) as soul:
        put_all(home, {layout.PAD: "an early plan"})
        earlier = molt(soul, "Long ago.")
        put_all(home, {layout.PAD: "the plan"})
        latest = molt(soul, "Detail. " * 2_000 + "Next: ship it.")
        assert [voice.get("past_self") for voice in flow(soul)["voices"]] == [None, *earlier]
        assert sum("Next: ship it." in request.text for request in endpoint.requests) == 1
        put_all(home, {layout.PAD: "a new plan"})
        assert {voice.get("past_self") for voice in flow(soul)["voices"]} == {None, *earlier, *latest}
