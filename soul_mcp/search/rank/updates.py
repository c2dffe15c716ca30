"""Finding the later entry that updates a hit. It is like the hit, and may have nothing in common with the query."""

import math
from typing import NamedTuple

import numpy as np

from soul_mcp.search.index import lookup
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.retrieve import Context
from soul_mcp.search.rank.tuning import WORDS_LIKENESS
from soul_mcp.search.text import cues, passages, words

# This many of the newest facts that tell of a change are compared with a hit.
_MOST_CHANGES = 1000
# Up to this many changes, their number does not raise the likeness that is needed.
_FEW_CHANGES = 25
# For each hit, this many of the likeliest updates are looked at closely.
_LOOKED_AT = 4


class Update(NamedTuple):
    old: int
    new: int
    # The new one goes first if its score is lower by no more than this.
    lead: float


class _Candidate(NamedTuple):
    passage: int
    likeness: float
    needed: float
    # It and the hit are both facts, and it says that something changed.
    is_announced: bool


class Updates:
    """`scores` holds the first hits, among which an update may be even if it tells of no change."""

    def __init__(self, context: Context, scores: dict[int, float]) -> None:
        self._context, self._scores = context, scores
        likeness = context.tuning.likeness
        self._vectors = context.vectors if likeness else None
        self._needs = likeness or WORDS_LIKENESS

    def of(self, hits: list[int]) -> list[Update]:
        """The update of each hit that has one."""
        context, view = self._context, self._context.view
        old = np.array(hits, np.intp)
        old = old[_is_statement(view, old)]
        if not len(old):
            return []
        changes = self._changes() if self._vectors and context.view.is_fact[old].any() else old[:0]
        new = np.array(list(dict.fromkeys([*self._scores, *changes.tolist()])))
        new = new[_is_statement(view, new) & (_is_change(view, new) | context.view.is_fact[new])]
        if not len(new):
            return []

        # In these tables a row stands for a hit, and a column for an entry that may update it.
        # Talk is full of words such as "now" and "new", so only between facts do they announce a change.
        is_announced = _is_change(view, new) & context.view.is_fact[new] & context.view.is_fact[old, None]
        needed = self._needed(old, new, is_announced, len(changes))
        if np.isinf(needed).all():
            return []
        likeness = self._likeness(old, new)
        margins = likeness - needed + self._needs.same_state * is_announced
        updates = []
        for row in np.flatnonzero((margins >= 0).any(1)):
            candidates = [
                _Candidate(int(new[column]), likeness[row, column], needed[row, column], is_announced[row, column])
                for column in np.argsort(-margins[row])[:_LOOKED_AT]
                if margins[row, column] >= 0
            ]
            if update := self._choose(int(old[row]), candidates):
                updates.append(update)
        return updates

    def _changes(self) -> Array:
        context = self._context
        ids = np.flatnonzero((context.view.traits & cues.CHANGE > 0) & context.allowed & context.view.is_fact)
        if len(ids) > _MOST_CHANGES:
            ids = ids[np.argpartition(context.view.time[ids], -_MOST_CHANGES)[-_MOST_CHANGES:]]
        return ids

    def _needed(self, old: Array, new: Array, is_announced: Array, change_count: int) -> Array:
        """The likeness that each pair needs. It is infinite if the one cannot update the other."""
        context, view, needs = self._context, self._context.view, self._needs
        old_scores = np.array([[self._scores[passage]] for passage in old.tolist()])
        new_scores = np.array([self._scores.get(passage, -math.inf) for passage in new.tolist()])
        fits_as_well = new_scores >= old_scores - context.tuning.restated_lead
        crowd = needs.crowd * math.log(max(change_count / _FEW_CHANGES, 1))
        if_announced = np.where(fits_as_well, needs.changed_and_found, needs.changed + crowd)
        # Two changes sound alike whatever they are about, as "I switched to Emacs" and "I switched to oat milk" do.
        if_announced += needs.both_changed * _is_change(view, old)[:, None]
        may_restate = _is_change(view, new) | fits_as_well
        # Turns of one speaker sound alike too.
        if_restated = needs.restated + needs.step * ~(context.view.is_fact[new] | context.view.is_fact[old, None])
        needed = np.where(is_announced, if_announced, np.where(may_restate, if_restated, math.inf))

        speaker = view.speaker[old, None]
        is_same_voice = (view.speaker[new] == speaker) | (view.speaker[new] == 0) | (speaker == 0)
        return np.where(is_same_voice & _is_later(view, old, new), needed, math.inf)

    def _likeness(self, old: Array, new: Array) -> Array:
        if self._vectors:
            return self._vectors.cosines(new, self._vectors.units(old)).T
        old_terms, new_terms = (
            [set(words.key_terms(text)) for text in lookup.texts(self._context.db, ids.tolist())] for ids in (old, new)
        )
        return np.array([[len(one & two) / max(min(len(one), len(two)), 1) for two in new_terms] for one in old_terms])

    def _choose(self, hit: int, candidates: list[_Candidate]) -> Update | None:
        """Check the candidates against their texts. Of those about as alike as the best, the newest holds today."""
        context, view, needs = self._context, self._context.view, self._needs
        hit_text, *texts = lookup.texts(context.db, [hit, *(candidate.passage for candidate in candidates)])
        hit_terms = set(words.key_terms(hit_text))
        state_terms = hit_terms.union(word.terms[0] for word in context.phrasing.words)
        margins = {}
        for candidate, text in zip(candidates, texts, strict=True):
            terms, likeness = set(words.key_terms(text)), candidate.likeness
            is_repeat = terms == hit_terms if candidate.is_announced else terms >= hit_terms
            if is_repeat or cues.about_whom(text) != cues.about_whom(hit_text):
                continue
            if candidate.is_announced and state_terms.intersection(words.key_terms(cues.implied(text))):
                likeness += needs.same_state
            if likeness >= candidate.needed and not self._is_about_another_fact(candidate):
                margins[candidate] = likeness - candidate.needed
        if not margins:
            return None
        close = [candidate for candidate, margin in margins.items() if margin >= max(margins.values()) - needs.step]
        newest = max(close, key=lambda candidate: (view.time[candidate.passage], view.place[candidate.passage]))
        lead = context.tuning.restated_lead
        if newest.is_announced:
            lead += context.tuning.lead_for_each_step * margins[newest] / needs.step
        return Update(hit, newest.passage, lead)

    def _is_about_another_fact(self, candidate: _Candidate) -> bool:
        """Whether an earlier fact is far more like the candidate than the hit is."""
        if not self._vectors or candidate.likeness >= self._needs.restated:
            return False
        context, view = self._context, self._context.view
        earlier = context.allowed & context.view.is_fact & (view.time <= view.time[candidate.passage])
        # Changes are left out because they sound alike, and the candidate is one of them.
        earlier &= view.traits & cues.CHANGE == 0
        unit = self._vectors.units(np.array([candidate.passage]))
        nearest = self._vectors.cosines(self._vectors.nearest(unit[0], earlier, 1), unit)
        return bool((nearest > candidate.likeness + self._needs.step).any())


def _is_statement(view: View, ids: Array) -> Array:
    """Whether each passage is a short, dated entry in which a person states something."""
    is_short_entry = (view.kind[ids] == passages.ENTRY) & (view.parts[ids] == 1) & (view.day[ids] > 0)
    is_statement: Array = is_short_entry & (view.traits[ids] & (cues.QUESTION | cues.ASSISTANT) == 0)
    return is_statement


def _is_change(view: View, ids: Array) -> Array:
    is_change: Array = view.traits[ids] & cues.CHANGE > 0
    return is_change


def _is_later(view: View, old: Array, new: Array) -> Array:
    """What is dated in the future does not hold yet, so it counts as older than all that does."""
    present = lookup.present()
    old_time, new_time = (np.where(time > present, -math.inf, time) for time in (view.time[old, None], view.time[new]))
    is_later: Array = (new_time > old_time) | ((new_time == old_time) & (view.place[new] > view.place[old, None]))
    return is_later
