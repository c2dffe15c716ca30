"""Context: what the agent is given when it wakes."""

from collections import Counter

from soul_mcp import limits
from soul_mcp.context.compose import self_paths
from soul_mcp.context.render import render_wake
from soul_mcp.context.wake import Wake
from soul_mcp.ui.visits import Page, Visit


def overview(visit: Visit) -> Page:
    services = visit.services
    wake = services.context.wake(preview=True)
    paths = self_paths(services.home)
    values = {
        "wake": wake,
        "costs": _costs(wake),
        "budget": limits.BODY_CHARS,
        "whole": render_wake(wake),
        "editable": {kind for kind, path in paths.items() if not services.notes.why_not_writable(path)},
    }
    return Page("context.html", values)


def _costs(wake: Wake) -> dict[str, int]:
    """The characters that each kind of part takes."""
    costs: Counter[str] = Counter()
    for part in wake.composition.parts:
        costs[part.kind] += part.size
    costs["profile"] = wake.profile.characters if wake.profile.entries else 0
    costs["last_molt"] = len(wake.last_molt.summary) if wake.last_molt else 0
    if talk := wake.last_conversation:
        costs["last_conversation"] = sum(map(len, talk.requests)) + len(talk.answer or "")
    costs["recent"] = sum(len(hit.text) for hit in wake.recent)
    costs["notification"] = limits.size(wake.notification) if wake.notification else 0
    return {kind: cost for kind, cost in costs.items() if cost}
