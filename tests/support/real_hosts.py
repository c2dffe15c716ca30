"""Claude Code, Codex, Gemini CLI and Copilot as real programs, each talking to a scripted model in its own format."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

from support.harness import ROOT, Answer, put


def run(*line, env=None, typed=""):
    """All that a program prints. It must succeed."""
    program = shutil.which(line[0])
    assert program, f"{line[0]} is not on PATH"
    command = [program, *map(str, line[1:])]
    done = subprocess.run(command, env=env, input=typed, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def bare_environment(endpoint):
    """A host's whole environment. The endpoint is its proxy too, and turns every other address down."""
    return {
        "HOME": str(Path.home()),
        "PATH": os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath]),
        "HTTPS_PROXY": endpoint.url,
        "NO_PROXY": "127.0.0.1,localhost",
    }


def streamed(*events):
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    body = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
    return Answer(headers={"Content-Type": "text/event-stream"}, body=body.encode())


class Terminal:
    """A host as a person uses it. Without a terminal, hosts mark a run as unattended."""

    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._shown = b""

    @property
    def screen(self):
        """All that was ever shown, without colours, movements or spaces."""
        return re.sub(r"\x1b\[[\d;?<>= ]*[a-zA-Z]|\s", "", self._shown.decode(errors="replace"))

    def type(self, line):
        os.write(self._descriptor, line.encode())
        # A line end that comes with the text would be taken for a part of a paste.
        self.wait(seconds=1)
        os.write(self._descriptor, b"\r")

    def wait(self, until=None, seconds=60):
        give_up = time.monotonic() + seconds
        while not (until and until()) and time.monotonic() < give_up:
            if select.select([self._descriptor], [], [], 0.05)[0]:
                self._shown += (new := os.read(self._descriptor, 65536))
                if b"\x1b[6n" in new:
                    os.write(self._descriptor, b"\x1b[1;1R")
        assert until is None or until(), re.sub(r"[^ -~]", "", self.screen)[-1500:]


class RealHost:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.env = bare_environment(endpoint)

    def run(self, *arguments, typed=""):
        return run(self.program, *arguments, env=self.env, typed=typed)

    def ask(self, prompt, answer, first_call=None, resume=False):
        """One turn without a terminal. Gives the JSON of each request to the model."""
        self.endpoint.requests.clear()
        self.endpoint.default = self.says(answer)
        if first_call:
            self.endpoint.script(self.calls(*first_call))
        self.run(*self.turn(prompt, resume))
        return [json.dumps(request.body, ensure_ascii=False) for request in self.endpoint.requests]

    @contextlib.contextmanager
    def in_terminal(self, prompt):
        import pty
        import termios

        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        line, env = [shutil.which(self.program), *self.terminal_options, prompt], self.env | {"TERM": "xterm-256color"}
        with subprocess.Popen(line, env=env, start_new_session=True, **pipes) as process:
            try:
                yield Terminal(ours)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                os.close(ours)
                os.close(theirs)

    def approve_hooks(self):
        """Only Codex asks for this."""


class ClaudeCode(RealHost):
    name, program = "claude-code", "claude"
    terminal_options = ("--permission-mode", "default")

    def __init__(self, endpoint):
        super().__init__(endpoint)
        answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["scripted-key"]}}
        put(Path.home() / ".claude.json", answers | {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}})
        self.env |= {
            "ANTHROPIC_BASE_URL": endpoint.url,
            "ANTHROPIC_API_KEY": "scripted-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def turn(self, prompt, resume):
        return ["-p", prompt, "--permission-mode", "default", *(["--continue"] if resume else [])]

    def install_plugin(self):
        for folder in (ROOT, ROOT / "plugins" / "claude-code"):
            assert "Validation passed" in self.run("plugin", "validate", folder)
        self.run("plugin", "marketplace", "add", ROOT)
        self.run("plugin", "install", "soul@soul-mcp")

    def says(self, text):
        return self._message({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def calls(self, tool, arguments):
        return self._uses(f"mcp__soul__{tool}", arguments)

    def delegates(self, task):
        arguments = {"description": "A task", "prompt": task, "subagent_type": "general-purpose"}
        return self._uses("Agent", arguments | {"run_in_background": False})

    def _uses(self, tool, arguments):
        block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
        return self._message(block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use")

    def _message(self, block, delta, stop_reason):
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{os.urandom(6).hex()}", "type": "message", "role": "assistant", "model": "scripted"}
        return streamed(
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        )


class Codex(RealHost):
    name = program = "codex"
    terminal_options = ("--no-daemon",)
    # What the model reports. A number near its window makes Codex compact before the next turn.
    tokens_used = 10

    def __init__(self, endpoint):
        super().__init__(endpoint)
        self._settings = put(
            Path.home() / ".codex" / "config.toml",
            'model = "gpt-5.5"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            "[analytics]\nenabled = false\n[features]\nplugins = false\n"
            '[notice.model_migrations]\n"gpt-5.5" = "gpt-6-sol"\n'
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{endpoint.url}/v1"\nwire_api = "responses"\n'
            f'[projects.{json.dumps(str(Path.cwd()))}]\ntrust_level = "trusted"\n',
        )

    def turn(self, prompt, resume):
        return ["exec", "--skip-git-repo-check", *(["resume", "--last"] if resume else []), prompt]

    def approve_hooks(self):
        """What the person does with /hooks."""
        messages = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(Path.cwd())]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen([shutil.which("codex"), "app-server"], env=self.env, **pipes) as server:
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            (listed,) = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)["result"][
                "data"
            ]
        assert listed["hooks"] and not listed["warnings"] and not listed["errors"]
        with self._settings.open("a", encoding="utf-8") as settings:
            for hook in listed["hooks"]:
                settings.write(f'\n[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def says(self, text):
        return self._response(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        )

    def calls(self, tool, arguments):
        def call_if_offered(request):
            (ours,) = [tool for tool in request.body["tools"] if tool.get("name") == "mcp__soul"]
            assert tool in [offered["name"] for offered in ours["tools"]]
            call = {"type": "function_call", "call_id": "call_1", "namespace": ours["name"], "name": tool}
            return self._response(call | {"arguments": json.dumps(arguments)})

        return call_if_offered

    def delegates(self, task):
        call = {"type": "function_call", "call_id": "call_1", "namespace": "multi_agent_v1", "name": "spawn_agent"}
        return self._response(call | {"arguments": json.dumps({"message": task})})

    def _response(self, item):
        response = {"id": f"resp_{os.urandom(6).hex()}"}
        usage = {"input_tokens": self.tokens_used, "output_tokens": 0, "total_tokens": self.tokens_used}
        return streamed(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item | {"id": f"item_{os.urandom(6).hex()}"}},
            {"type": "response.completed", "response": response | {"usage": usage}},
        )


class Gemini(RealHost):
    name = program = "gemini"

    def __init__(self, endpoint):
        super().__init__(endpoint)
        put(Path.home() / ".gemini" / "trustedFolders.json", {str(Path.cwd()): "TRUST_FOLDER"})
        self._settings = put(
            Path.home() / ".gemini" / "settings.json",
            {
                "privacy": {"usageStatisticsEnabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
                "security": {"auth": {"selectedType": "gemini-api-key"}},
            },
        )
        self.env |= {"GEMINI_API_KEY": "scripted-key", "GOOGLE_GEMINI_BASE_URL": endpoint.url}

    def turn(self, prompt, resume):
        return ["--model", "gemini-2.5-flash", "-p", prompt, *(["--resume", "latest"] if resume else [])]

    def install_plugin(self):
        folder = ROOT / "plugins" / "gemini"
        assert "successfully validated" in self.run("extensions", "validate", folder)
        self.run("extensions", "install", folder, "--consent", typed="y\n")

    def compress_always(self):
        put(self._settings, json.loads(self._settings.read_bytes()) | {"model": {"compressionThreshold": 1e-6}})

    def says(self, text):
        return self._candidate({"text": text})

    def calls(self, tool, arguments):
        return self._candidate({"functionCall": {"name": f"mcp_soul_{tool}", "args": arguments}})

    def _candidate(self, part):
        reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        return lambda request: streamed(reply) if "alt=sse" in request.path else Answer(body=json.dumps(reply).encode())


class Copilot(RealHost):
    """Copilot's command line, which runs the hooks that `install vscode --scope user` writes."""

    name, program = "vscode", "copilot"

    def __init__(self, endpoint):
        super().__init__(endpoint)
        self.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{endpoint.url}/v1",
            "COPILOT_MODEL": "scripted",
        }

    def turn(self, prompt, resume):
        return ["-p", prompt, "--allow-tool", "task", *(["--continue"] if resume else [])]

    def says(self, text):
        return self._completion({"content": text}, "stop")

    def delegates(self, task):
        arguments = {"name": "helper", "agent_type": "general-purpose", "description": "A task", "prompt": task}
        function = {"name": "task", "arguments": json.dumps(arguments | {"mode": "sync"})}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        return self._completion({"tool_calls": [call]}, "tool_calls")

    def _completion(self, message, finish_reason):
        reply = {"id": f"chat_{os.urandom(6).hex()}", "model": "scripted", "created": 1}
        choice, message = {"index": 0, "finish_reason": finish_reason}, message | {"role": "assistant"}
        whole = Answer(body=json.dumps(reply | {"choices": [choice | {"message": message}]}).encode())
        chunk = streamed(reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]})
        return lambda request: chunk if request.body.get("stream") else whole
