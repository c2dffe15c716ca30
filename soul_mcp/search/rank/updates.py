"""Finding the later entry that updates a hit. It is like the hit, and may have nothing in common with the query."""

import math
from typing import NamedTuple

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.context import Context
from soul_mcp.search.rank.tuning import WORDS_LIKENESS, Likeness
from soul_mcp.search.text import cues, passages, words

# This many of the newest facts that tell of a change are compared with a hit.
_MOST_CHANGES = 1000
# Up to this many changes, their number does not raise the likeness that is needed.
_FEW_CHANGES = 25
# The texts of this many of the likeliest updates are read.
_READ = 8


class Update(NamedTuple):
    old: int
    new: int
    # The new one goes first if its score is lower by no more than this.
    lead: float


def find_updates(context: Context, hits: list[int], scores: dict[int, float]) -> list[Update]:
    """The update of each of `hits` that has one. `scores` holds those hits and the others that are close to them."""
    view, tuning, old = context.view, context.tuning, np.array(hits, np.intp)
    old = old[_is_statement(view, old)]
    if not len(old):
        return []
    has_vectors = context.by_meaning and context.tuning.likeness
    changes = _changes(context) if has_vectors and context.is_fact[old].any() else old[:0]
    new = np.concatenate([list(scores), changes])
    new = new[_is_statement(view, new)]

    # In the tables below, a row stands for a hit and a column for an entry that may update it.
    is_change = view.traits[new] & cues.CHANGE > 0
    speaker = view.speaker[old, None]
    is_same_voice = (view.speaker[new] == speaker) | (view.speaker[new] == 0) | (speaker == 0)
    is_possible = _is_later(view, old, new) & is_same_voice & (is_change | context.is_fact[new])
    if not is_possible.any():
        return []
    # Talk is full of words such as "now" and "new", so only between facts do they announce a change.
    is_announced = is_change & context.is_fact[new] & context.is_fact[old, None]
    new_scores = np.array([scores.get(passage, -math.inf) for passage in new.tolist()])
    fits_as_well = new_scores >= np.array([[scores[hit] - tuning.restated_lead] for hit in old.tolist()])

    likeness, needs = _likeness(context, old, new)
    crowd = needs.crowd * math.log(max(len(changes) / _FEW_CHANGES, 1))
    needed = np.select(
        [~is_possible, is_announced & fits_as_well, is_announced, is_change | fits_as_well],
        [math.inf, needs.changed_and_found, needs.changed + crowd, needs.restated],
        math.inf,
    )
    # Two changes sound alike whatever they are about, as "I switched to Emacs" and "I switched to oat milk" do.
    needed += 2 * needs.same_state * is_announced * (view.traits[old, None] & cues.CHANGE > 0)
    updates = []
    for hit, margins, announced in zip(old.tolist(), likeness - needed, is_announced, strict=True):
        bonuses = needs.same_state * announced
        columns = np.flatnonzero(margins + bonuses >= 0)
        if len(columns):
            columns = columns[np.argsort(-margins[columns])[:_READ]]
            margins = _margins_by_text(context, hit, new[columns], margins[columns], bonuses[columns])
            if margins.max() >= 0:
                # Of those that are about as alike as the best, the newest holds today.
                close = columns[margins >= max(margins.max() - needs.same_state, 0)]
                newest = close[np.lexsort((view.place[new[close]], view.time[new[close]]))[-1]]
                sureness = margins[columns == newest][0] / needs.same_state
                lead = (
                    tuning.changed_lead + tuning.lead_if_surer * sureness if announced[newest] else tuning.restated_lead
                )
                updates.append(Update(hit, int(new[newest]), lead))
    return updates


def _is_statement(view: View, ids: Array) -> Array:
    """Whether each passage is a short, dated entry in which a person states something."""
    is_short_entry = (view.kind[ids] == passages.ENTRY) & (view.parts[ids] == 1) & (view.day[ids] > 0)
    is_statement: Array = is_short_entry & (view.traits[ids] & (cues.QUESTION | cues.ASSISTANT) == 0)
    return is_statement


def _changes(context: Context) -> Array:
    ids = np.flatnonzero((context.view.traits & cues.CHANGE > 0) & context.allowed & context.is_fact)
    if len(ids) > _MOST_CHANGES:
        ids = ids[np.argpartition(context.view.time[ids], -_MOST_CHANGES)[-_MOST_CHANGES:]]
    return ids


def _is_later(view: View, old: Array, new: Array) -> Array:
    """What is dated in the future does not hold yet, so it counts as older than all that does."""
    present = lookup.present()
    old_time, new_time = (np.where(time > present, -math.inf, time) for time in (view.time[old, None], view.time[new]))
    is_later: Array = (new_time > old_time) | ((new_time == old_time) & (view.place[new] > view.place[old, None]))
    return is_later


def _likeness(context: Context, old: Array, new: Array) -> tuple[Array, Likeness]:
    """How alike each pair is, and how alike it needs to be."""
    if context.by_meaning and context.tuning.likeness:
        vectors = context.by_meaning.vectors
        return vectors.cosines(new, vectors.units(old)).T, context.tuning.likeness
    old_terms, new_terms = (
        [set(words.key_terms(text)) for text in lookup.texts(context.db, ids.tolist())] for ids in (old, new)
    )
    shares = [[len(one & other) / max(min(len(one), len(other)), 1) for other in new_terms] for one in old_terms]
    return np.array(shares), WORDS_LIKENESS


def _margins_by_text(context: Context, hit: int, candidates: Array, margins: Array, bonuses: Array) -> Array:
    """Add the bonus for a change to the hit's state. Rule out a mere repeat, and a fact about someone else."""
    hit_text, *texts = lookup.texts(context.db, [hit, *candidates.tolist()])
    hit_terms, subject = set(words.key_terms(hit_text)), cues.about_whom(hit_text)
    state_terms = hit_terms.union(word.terms[0] for word in context.phrasing.words)
    found = []
    for text, margin, bonus in zip(texts, margins, bonuses, strict=True):
        terms = set(words.key_terms(text))
        is_repeat = terms == hit_terms if bonus else terms >= hit_terms
        is_same_state = not state_terms.isdisjoint(words.key_terms(cues.implied(text)))
        found.append(-math.inf if is_repeat or cues.about_whom(text) != subject else margin + bonus * is_same_state)
    return np.array(found)
