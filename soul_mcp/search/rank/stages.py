"""From a query to its ranking. Each phrasing goes through three stages: retrieve, score and arrange.

Nothing here depends on how many hits were asked for, so the pages of one query fit together.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from soul_mcp import limits
from soul_mcp.search.index import lookup, schema, updates
from soul_mcp.search.index.catalog import TELLING, Array, View
from soul_mcp.search.judges.updates import LIKELY, SURE
from soul_mcp.search.rank.query import Query
from soul_mcp.search.rank.retrieve import Context
from soul_mcp.search.rank.score import Scored, score
from soul_mcp.search.results import Page, Scope
from soul_mcp.search.text import cues

if TYPE_CHECKING:
    from soul_mcp.search.index.snapshot import Snapshot

# A hit is a clear match from this relevance up.
CLEAR = 0.5

# How many passages are gathered. While many of them match, the search goes on to the next depth.
_DEPTHS, _DEPTHS_FOR_ALL = (100, 400), (100, 400, 2000, 10_000, 50_000)
_CROWDED_SHARE = 0.4
# So many hits are in the order of their scores. After them, all clear matches come before the weak.
_FIRST_HITS = 10
# Updates are looked up for this many of the first hits.
_HITS_CHECKED = 10
# An update fits a query as well as the hit that it updates if its score is lower by no more than this. One that tells
# of a change may trail further, as "I switched to Emacs" has none of the words of "Which editor do I use?"
_UPDATE_LEAD, _LEAD_OF_CHANGE = 2.5, 12.0
# The chance from which a turn is shown as the update of a fact.
_TURN_UPDATE = 0.6
# A fact with more characters says several things, and its update may not concern the one that is asked for. So the
# longer it is, the less the update may trail, down to a near tie.
_ONE_STATEMENT, _NEAR_TIE = 60, 0.5
# This many facts go before a recorded turn, however well the turn fits.
_FACTS_BEFORE_ECHOES = 5
# When phrasings are merged, a hit gets one over its place plus this number from each. The first place is 0.
_PLACE_OFFSET = 3
# A weak hit gets only this share of that.
_WEAK_VOTE = 0.5


@dataclass
class Ranking:
    """One passage for each record, best first, and the relevance of each."""

    ids: Array
    relevance: Array
    # For some passages, a newer one that seems to update it.
    later: dict[int, int] = field(default_factory=dict)
    # Whether so much matches that the search has stopped short of some of it.
    is_cut: bool = False
    # The turns whose places facts have taken.
    sources: set[int] = field(default_factory=set)

    def keep(self, places: Array | list[int]) -> None:
        self.ids, self.relevance = self.ids[places], self.relevance[places]


def rank(now: "Snapshot", query: Query, scope: Scope, allowed: Array, page: Page, unasked: bool) -> Ranking:
    """The passages that are `allowed`. With `unasked`, only those that surely bear on the query."""
    depths = _DEPTHS_FOR_ALL if page.all else _DEPTHS if page.is_counted and not unasked else _DEPTHS[:1]
    replaced = None if unasked or scope.until else now.view.replaced_facts(scope)
    searched = allowed if replaced is None else allowed | replaced
    phrasings = (phrasing for phrasing in query.phrasings if not phrasing.is_empty)
    contexts = (Context(now.db, now.view, now.vectors, one, scope.projects, searched, depths[-1]) for one in phrasings)
    rankings = [_rank(context, depths, allowed, unasked) for context in contexts]
    ranking = rankings[0] if len(rankings) == 1 else _merge(now.view, rankings)
    _count_sources_once(now, ranking)
    is_behind = ranking.relevance < CLEAR
    is_behind[:_FIRST_HITS] = False
    ranking.keep(is_behind.argsort(kind="stable"))
    return ranking


def _rank(context: Context, depths: tuple[int, ...], allowed: Array, unasked: bool) -> Ranking:
    for depth in depths:
        ids = context.gather(depth)
        if not len(ids):
            return Ranking(ids, np.zeros(0))
        scored = score(context, ids, unasked)
        is_crowded = int(np.count_nonzero(scored.relevance >= CLEAR)) >= depth * _CROWDED_SHARE
        if not is_crowded:
            break
    if context.allowed is not allowed:
        scored, context.allowed = _with_successors(context, scored, allowed), allowed
    ranking = Ranking(scored.ids, scored.relevance.copy(), is_cut=is_crowded)
    sure = set(scored.ids[scored.is_sure].tolist()) if unasked else set()
    if sure or not unasked:
        _put_facts_before_echoes(context.view, ranking, sure)
        _put_updates_first(context, ranking, scored)
    if unasked:
        # A hit comes with its update, so that nothing outdated is shown alone.
        shown = sure | {ranking.later.get(passage) for passage in sure}
        ranking.keep([place for place, passage in enumerate(ranking.ids.tolist()) if passage in shown])
        ranking.relevance = np.maximum(ranking.relevance, CLEAR)
    return ranking


def _with_successors(context: Context, scored: Scored, allowed: Array) -> Scored:
    """A replaced fact that clearly matches gives its place to the live one that it has led to. Others are left out."""
    ids, relevance, view = scored.ids.copy(), scored.relevance, context.view
    for place in np.flatnonzero(~allowed[ids] & (relevance >= CLEAR)):
        later_versions = lookup.successors(context.db, view.head.item(ids[place]))
        if successor := next((head for head in later_versions if allowed[head]), 0):
            ids[place] = successor
    places = np.flatnonzero(allowed[ids])
    places = places[np.sort(np.unique(view.head[ids[places]], return_index=True)[1])]
    return Scored(ids[places], scored.score[places], relevance[places], scored.is_sure[places])


def _put_facts_before_echoes(view: View, ranking: Ranking, sure: set[int]) -> None:
    echoes = np.flatnonzero(view.traits[ranking.ids] & cues.ECHO)
    if len(echoes):
        is_clear = (ranking.relevance >= CLEAR) | np.isin(ranking.ids, list(sure))
        is_behind = np.arange(len(ranking.ids)) >= echoes[0]
        is_behind[np.flatnonzero(view.is_fact[ranking.ids] & is_clear)[:_FACTS_BEFORE_ECHOES]] = False
        ranking.keep(is_behind.argsort(kind="stable"))


def _put_updates_first(context: Context, ranking: Ranking, scored: Scored) -> None:
    """Note each of the first hits' update, and move it before that hit if it fits the query too."""
    order = ranking.ids.tolist()
    view, scores = context.view, dict(zip(scored.ids.tolist(), scored.score.tolist(), strict=True))
    is_about_now = context.dated is None and not context.phrasing.asks_about_past
    for old, new, chance, _ in updates.later(context.db, order[:_HITS_CHECKED]):
        if old in ranking.later or not context.allowed[new]:
            continue
        if not view.is_fact[new]:
            # Talk is full of words such as "now" and "new". A turn must plainly update, and keeps its own place.
            is_plain = chance >= SURE and view.traits[new] & cues.CHANGE and view.tells[new] >= TELLING
            if chance >= _TURN_UPDATE if view.is_fact[old] else is_plain:
                ranking.later[old] = new
            continue
        # What is planned does not hold yet, so the present state goes first.
        if is_plan := view.time[new] > lookup.present() >= view.time[old]:
            old, new = new, old
        tells_of_change = bool(view.traits[new] & cues.CHANGE)
        brevity = _ONE_STATEMENT / max(view.size.item(old), _ONE_STATEMENT)
        lead = max((_LEAD_OF_CHANGE if tells_of_change else _UPDATE_LEAD) * brevity**2, _NEAR_TIE)
        fits = {old, new} <= scores.keys() and scores[old] - scores[new] <= lead
        fits = fits and (old == order[0] or ranking.relevance[order.index(old)] >= CLEAR)
        if chance < LIKELY and not (fits and tells_of_change and order.index(new) < _HITS_CHECKED):
            continue
        if not is_plan:
            ranking.later[old] = new
        if fits and is_about_now:
            older, newer = order.index(old), order.index(new)
            ranking.relevance[newer] = max(ranking.relevance[newer], ranking.relevance[older])
            places = list(range(len(order)))
            places.insert(min(older, newer), places.pop(newer))
            ranking.keep(places)
            order = ranking.ids.tolist()


def _count_sources_once(now: "Snapshot", ranking: Ranking) -> None:
    """A learned fact takes the place of the turn that it came from, unless only that turn is a clear match."""
    may_be_shown = ranking.relevance >= CLEAR
    may_be_shown[: limits.HITS] = True
    learned = ranking.ids[may_be_shown & (now.view.source[ranking.ids] == schema.LEARNED)]
    if not len(learned):
        return
    place_of = {head: place for place, head in enumerate(now.view.head[ranking.ids].tolist())}
    order, left_out = np.arange(len(ranking.ids)), []
    for fact, turn in lookup.source_turns(now.db, now.view.head[learned].tolist()):
        if ranking.later.get(fact) == turn:
            del ranking.later[fact]
        if ranking.relevance[place_of[fact]] >= CLEAR:
            ranking.sources.add(turn)
        if turn in place_of:
            of_fact, of_turn = place_of[fact], place_of[turn]
            if ranking.relevance[of_fact] < CLEAR <= ranking.relevance[of_turn]:
                left_out.append(of_fact)
            else:
                order[of_fact] = min(of_fact, of_turn)
                left_out.append(of_turn)
    places = order.argsort(kind="stable")
    ranking.keep(places[~np.isin(places, left_out)])


def _merge(view: View, rankings: list[Ranking]) -> Ranking:
    """Reciprocal rank fusion. A record is shown as the phrasing that it fits best has found it."""
    ids = np.concatenate([np.zeros(0, np.intp), *(ranking.ids for ranking in rankings)])
    relevance = np.concatenate([[], *(ranking.relevance for ranking in rankings)])
    places = np.concatenate([[], *(np.arange(len(ranking.ids)) for ranking in rankings)])
    votes = np.where(relevance < CLEAR, _WEAK_VOTE, 1) / (places + _PLACE_OFFSET)
    order = (-relevance).argsort(kind="stable")
    _, firsts, records = np.unique(view.head[ids[order]], return_index=True, return_inverse=True)
    best = order[firsts]
    best = best[np.lexsort((best, -np.bincount(records, votes[order])))]
    later = {old: new for ranking in rankings for old, new in ranking.later.items()}
    return Ranking(ids[best], relevance[best], later, any(ranking.is_cut for ranking in rankings))
