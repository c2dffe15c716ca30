"""The first stage: passages that are worth scoring."""

from typing import TYPE_CHECKING

import numpy as np

from soul_mcp.search.index.catalog import Array
from soul_mcp.search.rank.context import Context

if TYPE_CHECKING:
    pass

_BY_WORDS, _BY_MEANING = 40, 80


def retrieve(search: Context, limit: int) -> Array:
    view, totals = search.view, search.matches.totals()
    if search.dated is not None:
        totals += search.dated * (totals.max() / 2 or 1)
    ids = top_passages(search, totals * search.allowed, _BY_WORDS + 2 * limit)
    found = [ids, view.previous[ids], view.next[ids], view.next[view.next[ids]]]
    if search.vectors and search.query.meaning:
        agreement = search.vectors.agreement(search.direction(search.vectors, search.query.meaning), view.count)
        found.append(top_passages(search, agreement * search.allowed, _BY_MEANING + limit + view.count // 400))
    return np.concatenate(found)


def top_passages(search: Context, scores: Array, count: int) -> Array:
    """The best passages with a score, looking deeper while a few long records hold all the places."""
    ids = np.flatnonzero(scores)[::-1]
    scores, depth = scores[ids].astype(np.float32), count
    while len(ids) > depth:
        top = np.argpartition(-scores, depth)[:depth]
        if search.view.parts[ids[top]].max() > 1:
            top = one_each(search, ids, top[np.argsort(-scores[top])])
        if len(top) >= count // 2:
            return ids[top[:count]]
        depth *= 8
    return ids if depth == count else ids[one_each(search, ids, np.argsort(-scores))[:count]]


def one_each(search: Context, ids: Array, order: Array) -> Array:
    """`order` with only the first passage of each record."""
    return order[np.sort(np.unique(search.view.head[ids[order]], return_index=True)[1])]
