"""How much of an answer one `recall` brings from imported chats, and what it costs to read."""

import contextlib
import json
import subprocess
from collections import defaultdict
from datetime import datetime
from itertools import groupby
from statistics import mean

from benchmarks.clients import Stdio
from benchmarks.quality import family
from benchmarks.speed import SOUL, clean_environment
from soul_mcp import limits
from soul_mcp.store.entries import split_speaker

# A piece of evidence counts as given if this much of its start is anywhere in the reply.
_START_CHARS = 200


def is_chat(data):
    return all(split_speaker(memory["text"])[0] for memory in data["memories"])


def _export(memories):
    """A ChatGPT export, with a chat for each time."""
    for when, turns in groupby(memories, key=lambda memory: memory["when"]):
        start, mapping, parent = datetime.fromisoformat(when).timestamp(), {}, None
        for place, turn in enumerate(turns):
            speaker, words = split_speaker(turn["text"])
            content = {"content_type": "text", "parts": [words]}
            message = {"author": {"role": speaker.lower()}, "create_time": start + 20 * place, "content": content}
            mapping[turn["id"]], parent = {"parent": parent, "message": message}, turn["id"]
        yield {"id": parent, "title": "Chat", "create_time": start, "current_node": parent, "mapping": mapping}


def _texts(reply):
    for hit in reply["hits"]:
        yield from (hit["text"], *hit.get("then", ()), hit.get("later", {}).get("text", ""))


@contextlib.contextmanager
def imported(folder, data, soul=SOUL):
    """A server on a home that holds the set as imported chats, all indexed."""
    folder.mkdir()
    export = folder / "conversations.json"
    export.write_text(json.dumps(list(_export(data["memories"]))), encoding="utf-8")
    where, env = ["--home", str(folder / "home"), "--project", "none"], clean_environment()
    env["SOUL_CACHE"] = str(folder / "cache")
    subprocess.run([*soul, "import", str(export), *where], env=env, check=True, capture_output=True)
    with Stdio([*soul, "serve", *where], env) as server:
        server.settle()
        yield server


def _measure_set(folder, data, samples):
    said = {memory["id"]: split_speaker(memory["text"])[1][:_START_CHARS] for memory in data["memories"]}
    with imported(folder, data) as server:
        for question in data["questions"]:
            for mode, fields in (("plain", {}), ("all", {"all": True})):
                reply = server.act("memory", "recall", query=question["question"], **fields)
                given = "\n".join(_texts(reply))
                share = mean(said[evidence] in given for evidence in question["evidence"])
                samples[f"{mode}: evidence"].append(share)
                samples[f"{mode}: questions complete"].append(share == 1)
                samples[f"{mode}: characters"].append(limits.size(reply))


def measure(folder, sets):
    """A table with a column for each family of sets."""
    samples = defaultdict(lambda: defaultdict(list))
    for data in filter(is_chat, sets):
        _measure_set(folder / data["name"], data, samples[family(data)])
    return {column: {row: float(mean(values)) for row, values in rows.items()} for column, rows in samples.items()}
