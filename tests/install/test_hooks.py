"""The hooks that `install` writes."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from soul_mcp.install import commands, hook_entries
from soul_mcp.install.hosts import HOSTS

from support.harness import put
from support.hooks import EVENTS
from support.hooks import soul_mcp as run
from support.hosts import WITH_HOOKS, file_of, hook_lines, hooks_file, posix

every_host = pytest.mark.parametrize("name", WITH_HOOKS)


def hooks(name="claude-code"):
    return json.loads(hooks_file(name).read_bytes()).get("hooks")


def start_hook(name):
    hook = hooks(name)[EVENTS[name][0]][0]
    return hook["hooks"][0] if "hooks" in hook else hook


def kept(name="claude-code"):
    """The option that says what the hooks keep, which is the same in each of them. None if there are no hooks."""
    lines = hook_lines(name)
    options = {" ".join(word for word in line if word in ("--capture", "--record")) for line in lines.values()}
    assert len(options) <= 1 and (EVENTS[name][2] in lines) == any(options)
    return next(iter(options), None)


@every_host
def test_a_new_install_keeps_conversations_for_good_and_says_so(name, home):
    output = run("install", name, "--home", home)
    assert kept(name) == "--capture" and all(words in output for words in ("for good", "sync", "--no-record"))
    assert str(home / "conversations") in output
    output = run("install", name, "--record")
    assert kept(name) == "--record" and "30 days" in output and str(home / ".state" / "record") in output
    assert "not kept" in run("install", name, "--no-record") and kept(name) == ""
    run("uninstall", name)
    assert kept(name) is None


@pytest.mark.parametrize(
    ("runs", "result"),
    [
        (["--record"], "--record"),
        (["--no-capture"], "--record"),
        (["--no-record"], ""),
        (["--no-record", "--no-capture"], ""),
        (["--no-record --capture"], "--capture"),
        (["--no-hooks"], None),
        (["--no-record", "--no-hooks"], None),
        (["--no-record", "--no-hooks", "", "--hooks"], ""),
        (["--no-hooks --no-record", "--hooks"], ""),
        (["--record", "--no-hooks", "--hooks"], "--record"),
        (["--no-hooks", "--capture"], "--capture"),
    ],
)
def test_every_choice_sticks(runs, result):
    for options in [*runs, "", "--home moved"]:
        run("install", "claude-code", *options.split())
    assert kept() == result


@pytest.mark.parametrize("option", ["--record", "", None])
def test_what_an_earlier_version_set_up_is_never_widened(home, option):
    program = [sys.executable, "-P", "-m", "soul_mcp"]
    server = {"command": program[0], "args": [*program[1:], "serve", "--home", str(home)]}
    put(file_of("claude-code"), {"mcpServers": {"soul": server}})
    if option is not None:
        command = commands.for_shell([*program, "hook", "--host", "claude-code", "--home", str(home), *option.split()])
        events = ["SessionStart", "UserPromptSubmit", "PostCompact", "Stop"]
        put(hooks_file(), {"hooks": {event: [{"hooks": [{"command": command}]}] for event in events}})
    assert "No faults" in run("doctor", "--home", home)
    run("install", "claude-code")
    assert kept() == option


@pytest.mark.parametrize(
    "command",
    [
        "soul-mcp hook --home /team --capture",
        "SOUL_HOME=/team soul-mcp hook",
        "python -P -m soul_mcp hook --home=/team",
    ],
)
def test_the_persons_hook_for_another_home_stays(home, command):
    theirs = {"hooks": [{"type": "command", "command": command}]}
    file = put(hooks_file(), original := json.dumps({"hooks": {"SessionStart": [theirs]}}, indent=2))
    for options in (["--home", home, "--no-record"], ["--home", "moved"], ["--no-hooks"], [], ["--hooks"]):
        run("install", "claude-code", *options)
        assert hooks()["SessionStart"][0] == theirs
    assert len(hooks()["SessionStart"]) == 2 and "Stop" not in hooks()
    run("uninstall", "claude-code")
    assert file.read_text("utf-8") == original


def test_each_host_gets_its_own_form():
    for name in WITH_HOOKS:
        run("install", name)
    assert start_hook("gemini")["timeout"] == 15_000
    assert start_hook("codex")["additionalContextLimit"] == 0
    for name in ("cursor", "vscode"):
        assert "command" in hooks(name)[EVENTS[name][0]][0]
        assert json.loads(hooks_file(name).read_bytes())["version"] == 1
        run("uninstall", name)
    assert json.loads(hooks_file("cursor").read_bytes()) == {"version": 1, "hooks": {}}
    assert not hooks_file("vscode").exists()


def test_hooks_join_the_users_own_and_leave_them():
    theirs = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say 'done"}]}]}, "model": "x"}
    file = put(hooks_file(), original := json.dumps(theirs, indent=2))
    run("install", "claude-code", "--capture")
    run("install", "claude-code", "--home", "moved")
    assert {event: len(groups) for event, groups in hooks().items()} == {
        "Stop": 2, "SessionStart": 1, "UserPromptSubmit": 1, "PostCompact": 1, "SubagentStart": 1, "SessionEnd": 1,
    }  # fmt: skip
    assert all(word in json.dumps(hooks()["Stop"][1]) for word in ("moved", "--capture"))
    run("install", "claude-code", "--no-capture", "--no-record")
    assert hooks()["Stop"] == theirs["hooks"]["Stop"] and b"--capture" not in file.read_bytes()
    run("uninstall", "claude-code")
    assert file.read_text("utf-8") == original
    run("install", "claude-code", "--no-hooks")
    assert file.read_text("utf-8") == original


def test_cursors_own_hooks_stay():
    theirs = {"version": 1, "hooks": {"sessionStart": [{"command": "./audit.sh"}], "stop": [{"command": "x"}]}}
    file = put(hooks_file("cursor"), original := json.dumps(theirs, indent=2))
    run("install", "cursor")
    assert len(hooks("cursor")["sessionStart"]) == 2
    run("uninstall", "cursor")
    assert file.read_text("utf-8") == original


@pytest.mark.parametrize("with_args", [False, True])
def test_hooks_of_the_first_version_are_updated_where_they_stand(home, with_args):
    line = [sys.executable, "-P", "-m", "soul_mcp", "hook", "--home", str(home), "--capture"]
    command = {"command": line[0], "args": line[1:]} if with_args else {"command": shlex.join(line)}
    group = {"matcher": "startup", "hooks": [{"type": "command", "timeout": 99, **command}]}
    put(hooks_file(), {"hooks": {"SessionStart": [group]}})
    run("install", "claude-code", "--home", home)
    (group,) = hooks()["SessionStart"]
    (hook,) = group["hooks"]
    assert group["matcher"] == "startup" and hook["timeout"] == 99 and "args" not in hook
    assert kept() == "--capture"


def test_the_hook_gets_the_servers_settings_for_the_index(monkeypatch):
    monkeypatch.setenv("SOUL_MULTILINGUAL_MODEL", "some/model")
    run("install", "codex")
    monkeypatch.delenv("SOUL_MULTILINGUAL_MODEL")
    run("install", "codex")
    assert hook_lines("codex")["Stop"][-4:] == ["--embedding-model", "off", "--multilingual-model", "some/model"]


@posix
@every_host
def test_a_home_with_shell_characters_reaches_the_hook_as_it_is(name, tmp_path):
    home = tmp_path.resolve() / 'it\'s $(touch made) `touch made`; "é" &'
    put(home / "SOUL.md", "I am Wren.")
    run("install", name, "--home", home)
    event = json.dumps({"hook_event_name": EVENTS[name][0]}).encode()
    assert (
        b"I am Wren."
        in subprocess.run(start_hook(name)["command"], shell=True, input=event, capture_output=True).stdout
    )
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("python", "command", "shell"),
    [
        (r"C:\Users\wren\python.exe", "C:/Users/wren/python.exe -m soul_mcp hook", None),
        (r"C:\Wren's $x’\python.exe", r"& 'C:\Wren''s $x’’\python.exe' '-m' 'soul_mcp' 'hook'", "powershell"),
    ],
)
def test_on_windows_the_whole_line_is_the_command_since_vs_code_drops_args(monkeypatch, python, command, shell):
    line = [python, "-m", "soul_mcp", "hook"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        (hook,) = hook_entries.with_hooks({}, HOSTS["claude-code"], line)["hooks"]["SessionStart"][0]["hooks"]
    assert hook["command"] == command and hook.get("shell") == shell and "args" not in hook
    assert commands.from_shell(command) == (line if shell else command.split())
