"""A host's side of the hooks, with each host's own event names and fields."""

import json
import subprocess
import sys

from click.testing import CliRunner

from soul_mcp.app import App
from soul_mcp.cli.main import cli
from soul_mcp.hooks.options import Options
from soul_mcp.hooks.request import Request, config_of

from support.harness import embed, put

FACTS = [
    "The staging database listens on port 6543.",
    "The spare key is with the caretaker.",
    "Invoices go out on the first Monday of the month.",
    "The bicycle lock is in the hallway drawer.",
]
QUESTION = "Which port does the staging database listen on?"
# The names of each host's start, prompt and answer, and the field that holds the answer.
EVENTS = {
    "claude-code": ("SessionStart", "UserPromptSubmit", "Stop", "last_assistant_message"),
    "codex": ("SessionStart", "UserPromptSubmit", "Stop", "last_assistant_message"),
    "gemini": ("SessionStart", "BeforeAgent", "AfterAgent", "prompt_response"),
    "cursor": ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "text"),
    "vscode": ("SessionStart", "UserPromptSubmit", "Stop", None),
}


def soul_mcp(*arguments, code=0, typed=None):
    """What a command prints. It must end with this exit code."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert code is None or result.exit_code == code, result.output
    return result.output


def remember(home, *texts, **flags):
    with embed(home, **flags) as soul:
        for text in texts:
            soul.ok("memory", "remember", text=text)


def remember_long_ago(home, *texts, **flags):
    """Store texts that a wake does not bring, as enough newer entries follow them."""
    with embed(home, **flags) as soul:
        for text in texts:
            soul.ok("memory", "remember", text=text, when="2020-01-01", always=False)
        for number in range(12):
            soul.ok("memory", "remember", text=f"Shelf {number} holds jam.")


def recorded(home):
    """The turns in the record, oldest first."""
    text = "".join(file.read_text("utf-8") for file in sorted(home.glob(".state/record/*/*.md")))
    return [line for line in text.splitlines() if line.startswith(("User: ", "Assistant: "))]


def run_hook(home, data, *flags, python=()):
    """`soul-mcp hook` as a process. `data` is bytes, or an event."""
    command = [sys.executable, *python, "-m", "soul_mcp", "hook", "--home", str(home), *map(str, flags)]
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    done = subprocess.run(command, input=data, capture_output=True, timeout=60)
    assert done.returncode == 0
    return done


class Conversation:
    """One conversation in one host. The hook runs in this process. Each method gives the context that it adds."""

    def __init__(self, home, *flags, host="claude-code", key="one", folder=None):
        self.arguments = ["--home", str(home), "--host", host, *flags]
        self.host = host
        self.transcript = home.parent / "GitHub.copilot-chat" if host == "vscode" else home.parent
        self.transcript /= f"{key}.jsonl"
        self.fields = {"transcript_path": str(self.transcript)}
        if host == "cursor":
            roots = [str(folder)] if folder else []
            self.fields |= {"conversation_id": key, "cursor_version": "3.20.17", "workspace_roots": roots}
        else:
            self.fields |= {"session_id": key, "cwd": str(folder or "")}

    def start(self, source="startup"):
        return self.send(EVENTS[self.host][0], source=source)

    def prompt(self, text):
        return self.send(EVENTS[self.host][1], prompt=text)

    def answer(self, text):
        _, _, name, field = EVENTS[self.host]
        if field:
            return self.send(name, **{field: text})
        rows = [("user.message", "Earlier."), ("assistant.message", "Looking."), ("assistant.message", text)]
        lines = [json.dumps({"type": kind, "data": {"content": content}}) for kind, content in rows]
        put(self.transcript, "\n".join([*lines, '{"type": "assistant.turn_end"}', '{"type": "ass']))
        return self.send(name)

    def send(self, name, **fields):
        reply = self.reply(name, **fields)
        if self.host == "cursor":
            assert reply.get("continue") is (True if name == "beforeSubmitPrompt" else None)
            return reply.get("additional_context", "")
        if not reply:
            return ""
        assert reply["hookSpecificOutput"]["hookEventName"] == name
        return reply["hookSpecificOutput"]["additionalContext"]

    def reply(self, name, **fields):
        options = Options.of_this_process(self.arguments)
        with App(config_of(options)) as app:
            request = Request(app, options, json.dumps({"hook_event_name": name, **self.fields, **fields}).encode())
            line = request.reply()
            assert request.finish() == ""
        return json.loads(line or "{}")
