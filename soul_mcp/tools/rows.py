"""An entry or a note as the tools' results show it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soul_mcp import limits
from soul_mcp.limits import GLIMPSE_CHARS
from soul_mcp.memory.quoting import LATER_CHARS, shortened
from soul_mcp.store.dates import stamp
from soul_mcp.store.entries import ASSISTANT, split_speaker
from soul_mcp.store.state import Json
from soul_mcp.tools.replies import present

if TYPE_CHECKING:
    from soul_mcp.search import Hit
    from soul_mcp.store.entries import Entry


def profile_row(hit: "Hit") -> Json:
    """The least that can be said, since the profile rides in every conversation."""
    later = hit.later and profile_row(shortened(hit.later, LATER_CHARS))
    when = hit.when and hit.when.date().isoformat()
    return present(id=hit.id, text=hit.text, when=when, excerpt=hit.excerpt, later=later)


def brief_row(hit: "Hit") -> Json:
    when = hit.when and hit.when.isoformat(timespec="minutes")
    return {
        "id": hit.id,
        "text": hit.text,
        "when": when,
        "path": hit.path,
        **present(excerpt=hit.excerpt, finding=hit.finding),
        **timing(hit),
    }


def timing(entry: "Entry") -> Json:
    """Whether it is open, done or expired, with the dates."""
    if not (entry.due or entry.open or entry.done or entry.until):
        return {}
    due, done, until = (when and stamp(when) for when in (entry.due, entry.done, entry.until))
    return present(due=due, open=entry.is_open, done=done, note=entry.done_note, until=until, expired=entry.is_expired)


def _version_row(hit: "Hit") -> Json:
    hit = shortened(hit, GLIMPSE_CHARS)
    return {"text": hit.text, "when": hit.when and stamp(hit.when), **present(id=hit.excerpt and hit.id)}


def row(hit: "Hit") -> Json:
    """With every field that says something."""
    marked = {} if hit.always is None else {"always": hit.always}
    later = hit.later and brief_row(shortened(hit.later, GLIMPSE_CHARS))
    about = present(tags=list(hit.tags), project=hit.project, chat=hit.title)
    return (
        present(**brief_row(hit))
        | about
        | marked
        | present(weak=hit.weak, later=later, was=list(map(_version_row, hit.was)))
    )


def found_rows(hits: "Sequence[Hit]", project: str) -> list[Json]:
    """The hits of a search from `project`. A turn leaves out what `get` can tell, since an answer may take many."""
    ids = {hit.id for hit in hits}

    def of_turn(hit: "Hit") -> Json:
        later = hit.later
        return _turn_row(hit) | present(
            chat=hit.title or hit.conversation,
            project=hit.project != project and hit.project,
            weak=hit.weak,
            then=[
                limits.clip(
                    turn.text if turn.text.startswith(ASSISTANT) else split_speaker(turn.text)[1], GLIMPSE_CHARS
                )
                for turn in hit.then
            ],
            later=later and ({"id": later.id} if later.id in ids else _turn_row(shortened(later, GLIMPSE_CHARS))),
        )

    return [of_turn(hit) if hit.conversation and split_speaker(hit.text)[0] else row(hit) for hit in hits]


def _turn_row(hit: "Hit") -> Json:
    return present(
        id=hit.id, when=hit.when and hit.when.isoformat(timespec="minutes"), text=hit.text, excerpt=hit.excerpt
    )


def full_row(hit: "Hit") -> Json:
    """With the host that stored it, which a search's hits go without to save room."""
    return row(hit) | present(via=hit.via)


def glimpse(hit: "Hit") -> Json:
    """Enough of an entry to know it by."""
    return row(shortened(hit, GLIMPSE_CHARS))
