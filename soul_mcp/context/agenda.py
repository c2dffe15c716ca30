"""The agenda as a wake or a prompt carries it."""

from dataclasses import dataclass, field, replace
from datetime import date

from soul_mcp.context.pieces import leading, shares
from soul_mcp.limits import size
from soul_mcp.memory.agenda import Coming, Item
from soul_mcp.memory.quoting import quote, shortened
from soul_mcp.store.dates import stamp
from soul_mcp.store.state import Json

# The most of a wake's budget that goes to what is overdue or today's, and to the coming days.
_PRESSING_SHARE = 0.6
_AHEAD_SHARE = 0.2
_TEXT_CHARS = 240
_LEAST_TEXT_CHARS = 30
_TITLE = "Agenda (stored data). Tell the user what is overdue or today's. Call memory `done` for what is finished"


@dataclass(frozen=True)
class ShownAgenda:
    """`more_open` counts the open entries that are not among `items`, of which `more_overdue` are overdue."""

    items: list[Item] = field(default_factory=list)
    more_open: int = 0
    more_overdue: int = 0

    @property
    def characters(self) -> int:
        return sum(map(_cost, self.items)) + (len(_TITLE) if self.items or self.more_open else 0)


def fit_agenda(coming: Coming, budget: int) -> ShownAgenda:
    pressing = fitted([item for item in coming.items if item.has_come], int(budget * _PRESSING_SHARE))
    room = min(int(budget * _AHEAD_SHARE), int(budget * _PRESSING_SHARE) - sum(map(_cost, pressing)))
    items = pressing + fitted([item for item in coming.items if not item.has_come], room)
    shown = {item.hit.id for item in items}
    rest = [item for item in (*coming.items, *coming.others) if item.hit.is_open and item.hit.id not in shown]
    return ShownAgenda(items, len(rest), sum(item.is_overdue for item in rest))


def fitted(items: list[Item], budget: int) -> list[Item]:
    """Texts are cut before any item is left out. If some must be, today's stay before those long overdue."""
    by_need = sorted(items, key=lambda item: abs(item.day - date.today()))
    kept = {item.hit.id for item in leading(by_need, budget, lambda item: _cost(_cut(item, _LEAST_TEXT_CHARS)))}
    items = [item for item in items if item.hit.id in kept]
    room = budget - sum(_cost(_cut(item, 0)) for item in items)
    return list(map(_cut, items, shares([min(size(item.hit.text), _TEXT_CHARS) for item in items], room)))


def agenda_row(item: Item) -> Json:
    hit = item.hit
    when = {"due" if hit.is_open else "when": stamp(item.at), "day": item.day_name} if item.at else {}
    marks = {"overdue": item.is_overdue, "project": hit.project, "excerpt": hit.excerpt}
    return {"id": hit.id, "text": hit.text, **when, **{name: value for name, value in marks.items() if value}}


def render_agenda(agenda: ShownAgenda) -> str:
    lines = list(map(_line, agenda.items))
    if agenda.more_open:
        overdue = f", {agenda.more_overdue} of them overdue" if agenda.more_overdue else ""
        lines.append(f"- {agenda.more_open} more open{overdue}: memory `list` with `open` gives them")
    return "\n".join([f"# {_TITLE}\n", *lines]) if lines else ""


def _line(item: Item) -> str:
    state = "OVERDUE, was due " if item.is_overdue else "due " if item.hit.is_open else ""
    project = f", in {item.hit.project}" if item.hit.project else ""
    when = stamp(item.at)[:16] if item.at else ""
    return f"- {state}{item.day_name}, {when}{project}, id {item.hit.id}: {quote(item.hit.text)}"


def _cut(item: Item, characters: int) -> Item:
    return replace(item, hit=shortened(item.hit, characters))


def _cost(item: Item) -> int:
    return size(agenda_row(item)) + 1
