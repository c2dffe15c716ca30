"""What `install` tells the person: what is stored and where, and what is left for them to do."""

from collections.abc import Iterator
from pathlib import Path

from soul_mcp.config import VENDOR_KEYS
from soul_mcp.install import server_entry
from soul_mcp.install.choices import Choices
from soul_mcp.install.hostfile import Json
from soul_mcp.install.hosts import Host, Variables
from soul_mcp.install.server_entry import KEY_FILE


def about_the_model(host: Host, server: server_entry.Merged, choices: Choices) -> Iterator[str]:
    entry = server.entry
    if server.key:
        yield f"The API key is kept in {server_entry.env_of(entry)[KEY_FILE]}, which only you can read."
    model = server_entry.model_of(entry)
    if model is None:
        for title, chosen in (("Flow", choices.flow), ("Learning in the background", choices.learn)):
            if chosen:
                yield f"{title} needs a model, and none is set. Add --provider."
        return
    if choices.learn:
        yield f"When a conversation has gone quiet, its turns are sent to {model.provider} to learn from."
    if choices.model and not server_entry.has_key(entry) and (choices.model.api_key or model.provider in VENDOR_KEYS):
        names = " or ".join(server_entry.key_variables(model.provider))
        if host.variables is Variables.NEVER:
            yield f"No API key is stored, and {host.title} passes none on. Install again with {names} set."
        else:
            yield f"No API key is stored. Set {names} in the environment that {host.title} starts in."


def about_kept_turns(host: Host, home: Path, hook_line: list[str] | None) -> Iterator[str]:
    from soul_mcp.search import RECORD_DAYS

    turns = "Each prompt that you type and each final answer, with credentials masked and without tool output,"
    keeping_out = "Text in <private>…</private> is never kept, nor anything after `soul-mcp pause`."
    if not host.events:
        return
    if hook_line is None:
        yield "There are no hooks, so memories come only when the agent asks for them. --hooks adds them."
    elif "--capture" in hook_line:
        yield f"{turns} is kept for good in {home / 'conversations'}, or in a project's own such folder."
        yield f"That goes wherever you sync or copy the home. {keeping_out}"
        yield f"--record keeps turns only for {RECORD_DAYS} days on this machine, and --no-record keeps none."
    elif "--record" in hook_line:
        yield f"{turns} is recorded for {RECORD_DAYS} days in {home / '.state' / 'record'}, which stays out of git."
        yield f"{keeping_out} --capture keeps turns for good, and --no-record keeps none."
    else:
        yield "Your prompts and the answers are not kept. --capture keeps them."


def about_approval(host: Host, scope: str, server: Json, has_rule: bool, hooks_need_approval: bool) -> Iterator[str]:
    left = []
    if scope == "project":
        left.append(f"{host.title} uses a project's settings only once you trust them.")
    if not (has_rule or (host.approval_fields and server.items() >= host.approval_fields.items())):
        left.append(host.approval_advice)
    if host.hooks_approval_advice and hooks_need_approval:
        left.append(host.hooks_approval_advice)
    for advice in left:
        yield f"Left for you to approve: {advice}"
