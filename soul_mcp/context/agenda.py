"""The agenda as a wake or a prompt carries it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date

from soul_mcp.context.pieces import leading, shares
from soul_mcp.limits import clip, size
from soul_mcp.memory.agenda import Coming, Item
from soul_mcp.memory.quoting import quote, shortened
from soul_mcp.memory.turns import words_of
from soul_mcp.store.dates import stamp
from soul_mcp.store.state import Json

# The most of a wake's budget that goes to whole rows of what is overdue or today's, and to the coming days.
_WHOLE_ROWS_SHARE = 0.6
_AHEAD_SHARE = 0.2
_TEXT_CHARS = 240
_LEAST_TEXT_CHARS = 24
_LATER_CHARS = 120
_TITLE = "Agenda (stored data). Call memory `done` for what is finished. Tell the user what else is overdue or today's"


@dataclass(frozen=True)
class ShownAgenda:
    """`more_open` counts the open entries that are not among `items`, of which `more_overdue` are overdue."""

    items: list[Item] = field(default_factory=list)
    more_open: int = 0
    more_overdue: int = 0
    characters: int = 0


class _Brief(Item):
    """An overdue item that is shown by its id and its first words alone, because there are so many."""


def fit_agenda(coming: Coming, budget: int, room: int, as_markdown: bool) -> ShownAgenda:
    """The agenda for a wake of `budget` characters. What is overdue or today's may take all of `room`."""
    cost = _line_cost if as_markdown else _row_cost
    room = max(room - len(_TITLE), int(budget * _AHEAD_SHARE))
    pressing = [item for item in coming.items if item.has_come]
    items = fitted(pressing, min(room, int(budget * _WHOLE_ROWS_SHARE)), cost)
    if len(items) < len(pressing):
        items = fitted(
            [_Brief(item.hit, item.at) if item.day < date.today() else item for item in pressing], room, cost
        )
    for_ahead = min(int(budget * _AHEAD_SHARE), room - sum(map(cost, items)))
    items += fitted([item for item in coming.items if not item.has_come], for_ahead, cost)

    shown = {item.hit.id for item in items}
    rest = [item for item in (*coming.items, *coming.others) if item.hit.is_open and item.hit.id not in shown]
    characters = sum(map(cost, items)) + (len(_TITLE) if items or rest else 0)
    return ShownAgenda(items, len(rest), sum(item.is_overdue for item in rest), characters)


def _row_cost(item: Item) -> int:
    return size(agenda_row(item)) + len(",")


def _line_cost(item: Item) -> int:
    return len(_line(item)) + len("\n")


def fitted(items: list[Item], budget: int, cost: Callable[[Item], int] = _line_cost) -> list[Item]:
    """Texts are cut before any item is left out. If some must be, today's stay before those long overdue."""
    by_need = sorted(items, key=lambda item: abs(item.day - date.today()))
    kept = {item.hit.id for item in leading(by_need, budget, lambda item: cost(_cut(item, _LEAST_TEXT_CHARS)))}
    items = [item for item in items if item.hit.id in kept]
    room = budget - sum(cost(_cut(item, 0)) for item in items)
    needs = [min(size(item.hit.text), _LEAST_TEXT_CHARS if isinstance(item, _Brief) else _TEXT_CHARS) for item in items]
    return list(map(_cut, items, shares(needs, room)))


def agenda_row(item: Item) -> Json:
    hit = item.hit
    if isinstance(item, _Brief):
        return {"id": hit.id, "text": hit.text + "…" * hit.excerpt, "overdue": True}
    when = {"due" if hit.is_open else "when": stamp(item.at), "day": item.day_name} if item.at else {}
    marks = {"overdue": item.is_overdue, "project": hit.project, "excerpt": hit.excerpt, "later": _later(item)}
    return {"id": hit.id, "text": hit.text, **when, **{name: value for name, value in marks.items() if value}}


def render_agenda(agenda: ShownAgenda) -> str:
    lines = [_line(item) for item in agenda.items if not isinstance(item, _Brief)]
    if brief := [_line(item) for item in agenda.items if isinstance(item, _Brief)]:
        lines += ["- OVERDUE, oldest first, each by its id and first words:", *brief]
    if agenda.more_open:
        overdue = f", {agenda.more_overdue} of them overdue" if agenda.more_overdue else ""
        lines.append(f"- {agenda.more_open} more open{overdue}: memory `list` with `open` gives them")
    return "\n".join([f"# {_TITLE}\n", *lines]) if lines else ""


def _line(item: Item) -> str:
    if isinstance(item, _Brief):
        return f"  {item.hit.id} {quote(item.hit.text)}"
    state = "OVERDUE, was due " if item.is_overdue else "due " if item.hit.is_open else ""
    project = f", in {item.hit.project}" if item.hit.project else ""
    when = stamp(item.at)[:16] if item.at else ""
    later = f" {_later(item)}".rstrip()
    return f"- {state}{item.day_name}, {when}{project}, id {item.hit.id}: {quote(item.hit.text)}{later}"


def _later(item: Item) -> str:
    turn = item.hit.later
    if not turn or not turn.when:
        return ""
    return f"On {turn.when.date()} the user said {quote(clip(words_of(turn, 'User'), _LATER_CHARS))}."


def _cut(item: Item, characters: int) -> Item:
    return replace(item, hit=shortened(item.hit, characters))
