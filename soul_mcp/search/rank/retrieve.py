"""The first stage: gather the passages that are worth scoring.

How many are gathered does not depend on how many hits were asked for, so neither does the order of the hits.
"""

import numpy as np

from soul_mcp import limits
from soul_mcp.search.index.catalog import Array, View
from soul_mcp.search.rank.context import Context

# With a model, this many records are taken by their words. The search by meaning supplies the rest.
_BY_WORDS = 50
# Signs estimate a cosine only roughly, so one more record is taken for every so many passages.
_PASSAGES_FOR_ONE_MORE = 400
# This many facts are taken as well, so that much talk on their subject cannot crowd them out.
_FACTS = 12


def retrieve(context: Context) -> Array:
    """Passage ids, newest first."""
    view, word_scores = context.view, context.word_scores
    if context.dated is not None:
        word_scores = word_scores + (context.dated & context.allowed) * (word_scores.max() / 2 or 1)
    by_words = _best(view, word_scores, _BY_WORDS if context.by_meaning else limits.HITS)
    # The answer to a turn often has none of its words.
    replies = view.next[by_words]
    found = [by_words, view.previous[by_words], replies, view.next[replies]]

    fact_scores = word_scores
    if meaning := context.by_meaning:
        fact_scores = meaning.vectors.agreement(meaning.direction, view.count) * context.allowed
        found.append(_best(view, fact_scores, limits.HITS + view.count // _PASSAGES_FOR_ONE_MORE))
    if 0 < context.fact_count < context.matches.record_count:
        found.append(_best(view, fact_scores * context.is_fact, _FACTS))

    ids = distinct_ids(view, np.concatenate(found))
    ids = ids[context.allowed[ids]]
    newest_first: Array = ids[np.lexsort((-ids, view.place[ids], view.time[ids]))[::-1]]
    return newest_first


def distinct_ids(view: View, ids: Array) -> Array:
    """This is quicker than `np.unique`."""
    is_there = np.zeros(view.count, bool)
    is_there[ids] = True
    return np.flatnonzero(is_there)


def first_of_each_record(view: View, ids: Array) -> Array:
    """The places in `ids` where a record appears for the first time, in order."""
    if view.parts[ids].max(initial=0) <= 1:
        return np.arange(len(ids))
    return np.sort(np.unique(view.head[ids], return_index=True)[1])


def _best(view: View, scores: Array, count: int) -> Array:
    """The best passage of each of the `count` best records. A passage with no score is never taken."""
    ids = np.flatnonzero(scores)[::-1]
    costs = -scores[ids].astype(np.float32)
    depth = count
    while True:
        top = np.argpartition(costs, depth)[:depth] if depth < len(ids) else np.arange(len(ids))
        best = ids[top[np.argsort(costs[top], kind="stable")]]
        best = best[first_of_each_record(view, best)]
        if len(best) >= count or depth >= len(ids):
            return best[:count]
        # A few long records hold several places each, so look deeper.
        depth *= 4
