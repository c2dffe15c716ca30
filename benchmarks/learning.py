"""What learning costs an agent and what it catches: the suggestion to remember, the hooks' text, and a whole review."""

import json
import random
import re
import subprocess
from statistics import mean

from benchmarks.clients import Stdio, text_of
from benchmarks.one_call import imported
from benchmarks.speed import SOUL, clean_environment
from soul_mcp.store.entries import split_speaker
from tests.support.labelled import DATA, sections

_CHARS_PER_TOKEN = 4
_PROMPTS_IN_A_CONVERSATION = 10
# A turn counts as shown if this many letters at its start are.
_START_CHARS = 80


def prompts(folder):
    """Send the held-out prompts through the hook of a running server. Each batch is settled with no changes."""
    labelled = [(text, label) for label, texts in sections(DATA / "telling-held-out.txt").items() for text in texts]
    random.Random(0).shuffle(labelled)
    where = ["--home", str(folder / "home"), "--project", "none"]
    env = clean_environment() | {"SOUL_CACHE": str(folder / "cache")}
    suggested, added = {"tells": [], "others": []}, []
    with Stdio([*SOUL, "serve", *where], env) as server:
        server.act("memory", "remember", text="The spare key is with the caretaker.")
        server.settle()
        for at, (text, label) in enumerate(labelled):
            conversation = f"chat{at // _PROMPTS_IN_A_CONVERSATION}"
            event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": conversation, "prompt": text})
            command = [*SOUL, "hook", "--capture", *where]
            hook = subprocess.run(command, input=event.encode(), env=env, capture_output=True, check=True)
            context = json.loads(hook.stdout)["hookSpecificOutput"]["additionalContext"] if hook.stdout.strip() else ""
            suggested[label].append("`remember`" in context)
            added.append(len(context))
            if batch := re.search(r'batch "(\w+)"', context):
                server.act("learn", "apply", batch=batch[1], changes=[])
    return {
        "suggested, of prompts that tell": float(mean(suggested["tells"])),
        "suggested, of the others": float(mean(suggested["others"])),
        "tokens added to a prompt": mean(added) / _CHARS_PER_TOKEN,
    }


def reviews(folder, sets, soul=SOUL):
    """A column for each set whose turns have `keep` labels. `soul` may be the command of another release."""
    labelled = [data for data in sets if any(turn.get("keep") for turn in data["memories"])]
    return {data["name"]: _review(folder / data["name"], data, soul) for data in labelled}


def _start_of(text):
    return re.sub(r"\[may be pasted:|\W", "", text)[:_START_CHARS]


def _review(folder, data, soul):
    characters, calls, shown = 0, 0, set()
    with imported(folder, data, soul) as server:
        while True:
            reply = server.call("learn", {"action": "review", "input": {"source": "imports"}, "reasoning": "benchmark"})
            batch = reply["structuredContent"]
            if not batch["batch"]:
                break
            characters, calls = characters + len(text_of(reply)), calls + 1
            shown |= {_start_of(turn["text"]) for turn in batch["turns"]}
            server.act("learn", "apply", batch=batch["batch"], changes=[])
    turns = (split_speaker(turn["text"]) for turn in data["memories"] if turn.get("keep"))
    kept = [_start_of(words) in shown for speaker, words in turns if speaker == "User"]
    return {"characters read": characters, "reviews": calls, "`keep` turns shown": float(mean(kept))}
