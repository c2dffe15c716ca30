"""Two rules for hits that say much the same: the original before its echo, and the later fact before the earlier."""

from sqlite3 import Connection
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.tuning import Tuning
from soul_mcp.search.text import cues, passages, words

if TYPE_CHECKING:
    from soul_mcp.search.index.vectors import Vectors

_COMPARED = 10


def supersede(
    db: Connection,
    view: View,
    vectors: "Vectors | None",
    tuning: Tuning,
    ids: Array,
    score: Array,
    clear: Array,
    present: bool,
    limit: int,
) -> list[int]:
    """`ids`, which come best first, with each hit moved ahead of those that must yield to it.

    `clear` marks the clearly relevant. `present` says that the question is about how things are now.
    """
    echo = view.traits[ids] & cues.ECHO > 0
    kept = np.arange(len(ids)) < max(limit, _COMPARED)
    kept[np.flatnonzero(~echo)[:1]] = True
    ids, score, echo, clear = ids[kept], score[kept], echo[kept], clear[kept]
    traits, time, speaker = view.traits[ids], view.time[ids], view.speaker[ids]

    # In each matrix, the hit of the row is to go before the hit of the column.
    later = (time[:, None] > time) | ((time[:, None] == time) & (ids[:, None] > ids))
    changed = traits & cues.CHANGE > 0
    states = (traits & (cues.QUESTION | cues.ASSISTANT) == 0) & (changed | ((speaker == 0) & ~echo))
    fact = (view.kind[ids] == passages.ENTRY) & (view.parts[ids] == 1) & (view.day[ids] > 0)
    same_voice = (speaker[:, None] == speaker) | (speaker == 0) | (speaker[:, None] == 0)
    updates = later & (states & fact)[:, None] & fact & same_voice & present
    announced = (changed & (speaker == 0))[:, None]
    behind = score - score[:, None]
    updates &= announced | (behind <= tuning.lead)
    original = ~later & ~echo[:, None] & echo
    if not np.tril(updates | original, -1).any():
        return list(ids.tolist())

    texts = lookup.texts(db, ids.tolist())
    likeness, whom = _likeness(vectors, ids, texts), np.array([cues.about_whom(text) for text in texts])
    updates &= whom[:, None] == whom
    enough = np.where(clear, tuning.alike_if_clear, tuning.alike_if_changed)[:, None]
    supersedes = (likeness >= enough) & (behind <= tuning.lead_if_changed * likeness)
    updates &= np.where(announced, supersedes, likeness >= tuning.alike)
    updates &= ~echo[:, None] | (likeness < tuning.repeated)
    ahead = updates | (original & ~updates.T & (likeness >= tuning.alike_echo))
    order: list[int] = []
    for hit, row in enumerate(ahead.tolist()):
        order.insert(next((at for at, other in enumerate(order) if row[other]), hit), hit)
    return list(ids[order].tolist())


def _likeness(vectors: "Vectors | None", ids: Array, texts: list[str]) -> Array:
    """Cosines, or without vectors the share of the shorter text's terms that the other has too."""
    if vectors and vectors.row[ids].all():
        units = vectors.units(ids)
        cosines: Array = units @ units.T
        return cosines
    terms = [set(words.key_terms(text)) for text in texts]
    return np.array([[len(one & other) / max(min(len(one), len(other)), 1) for other in terms] for one in terms])
