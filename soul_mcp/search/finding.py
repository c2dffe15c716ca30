"""The answers that take the arrays or the model. Importing this module loads numpy."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from soul_mcp import limits
from soul_mcp.search.index import lookup, schema
from soul_mcp.search.index.catalog import TELLING, Array, View
from soul_mcp.search.index.snapshot import Snapshot
from soul_mcp.search.judges import telling
from soul_mcp.search.rank import CLEAR, Query, Ranking, rank
from soul_mcp.search.results import Found, Hit, Page, Scope
from soul_mcp.search.text import cues, words

# A page without a limit is filled up to about this many characters, of which a row takes so many besides its text.
_ROOM, _ROOM_FOR_ALL, _ROW_CHARS = 2900, 23_000, 80
# Follow-ups may take this much more.
_ROOM_FOR_FOLLOW_UPS = 1200
# Follow-ups end at a pause this long, or when more than so many of the person's turns in a row tell nothing.
_PAUSE_SECONDS, _MOST_PASSED_OVER = 1800, 1
_MOST_TURNS_FOLLOWED = 30
_JUST_NOW_SECONDS = 1800
_MAY_TELL, _SURELY_NOT_TELLING = round(255 * telling.MAY_TELL), TELLING // 10
# Among this many turns, `all` adds telling turns that have at least this relevance. They add an eighth to the clear
# matches, within these numbers of rows. The larger is about what one reply holds.
_MUCH_TALK, _NEAR, _FEWEST_WITH_NEAR, _MOST_WITH_NEAR = 2000, 0.33, 38, 115
_NEAR_IN_LITTLE_TALK = 3
# So many of the first hits come with what the agent found out in answer to them.
_ANSWERED_HITS = 3


def find(now: Snapshot, query: Query, scope: Scope, page: Page, unasked: bool) -> Found:
    view = now.view
    # With `until`, what counts is what was live at that time.
    allowed = view.visible(scope, scope.until.timestamp() if scope.until else None)
    if not unasked and (typed := _just_typed(now, query.phrasings[0].text)):
        allowed = allowed.copy()
        for head in typed:
            allowed[head : head + view.parts[head]] = False
    ranking = rank(now, query, scope, allowed, page, unasked)
    if page.all:
        _keep_all_matches(view, ranking)
    rows = _fill(view, ranking, page, None if unasked else allowed)
    counts = ranking.relevance >= (0 if page.all else CLEAR)
    if not unasked and not page.all:
        _add_findings(now, rows, allowed)
    return Found(
        _read(now, ranking, rows, page.offset),
        "hybrid" if now.vectors else "lexical",
        # What has yet to be embedded is found by its words alone, which is not enough for `all`.
        complete=not (page.all and now.vectors and len(now.vectors.waiting)),
        total=int(np.count_nonzero(counts)),
        more=int(np.count_nonzero(counts[page.offset + len(rows) :])),
        is_cut=ranking.is_cut,
    )


def _keep_all_matches(view: View, ranking: Ranking) -> None:
    """Keep the clear matches, oldest first. In talk a subject has no sharp edge, so near turns join them."""
    is_kept = ranking.relevance >= CLEAR
    if is_kept.any():
        near = np.flatnonzero(~is_kept & (view.tells[ranking.ids] >= TELLING) & (ranking.relevance >= _NEAR))
        clear = int(np.count_nonzero(is_kept))
        room = max(min(max(_FEWEST_WITH_NEAR, clear + clear // 8), _MOST_WITH_NEAR) - clear, 0)
        if view.records - view.counts(None)[1] < _MUCH_TALK:
            room = _NEAR_IN_LITTLE_TALK
        is_kept[near[np.argsort(-ranking.relevance[near], kind="stable")[:room]]] = True
    ids = ranking.ids[is_kept]
    # Their order tells what came later, and one purchase must not seem to update another.
    ranking.later = {old: new for old, new in ranking.later.items() if view.is_fact[new] or new not in ids}
    ranking.keep(np.flatnonzero(is_kept)[np.lexsort((view.place[ids], view.time[ids]))])


def _just_typed(now: Snapshot, query: str) -> list[int]:
    """The prompts that a hook has just kept and that have no answer yet. One that tells something new may be a hit."""
    view, present = now.view, lookup.present()

    def unanswered() -> list[int]:
        ids = (view.time > present - _JUST_NOW_SECONDS).nonzero()[0]
        is_from_hook = (view.source[ids] == schema.RECORD) | (view.source[ids] == schema.CAPTURE)
        return list(ids[is_from_hook & view.first[ids] & (view.tells[ids] > 0) & (view.next[ids] == 0)].tolist())

    def is_what_is_asked(head: int) -> bool:
        prompt = cues.without_speaker(lookup.texts(now.db, [head])[0])
        if view.traits[head] & cues.QUESTION or words.same_words(prompt, query):
            return True
        # A plain request. Its words tell it from a statement that the judge has passed over.
        is_about_query = len(set(words.key_terms(prompt)).intersection(words.key_terms(query))) > 1
        return bool(view.tells[head] < (TELLING if is_about_query else _SURELY_NOT_TELLING))

    return list(filter(is_what_is_asked, view.kept(("unanswered", present), unanswered)))


def _fill(view: View, ranking: Ranking, page: Page, allowed: Array | None) -> dict[int, list[int]]:
    """The passages of the page, each with the turns that follow it up. Without `allowed`, none does."""
    least, room = page.limit or (1 if page.all else limits.DEFAULT_HITS), _ROOM_FOR_ALL if page.all else _ROOM
    candidates = slice(page.offset, page.offset + (page.limit or room // _ROW_CHARS))
    # A turn is shown once. With `all`, the matches of other pages are not repeated either.
    shown = ranking.sources.union(view.head[ranking.ids].tolist() if page.all else ())
    rows: dict[int, list[int]] = {}
    for passage, relevance in zip(ranking.ids[candidates].tolist(), ranking.relevance[candidates], strict=True):
        is_turn, is_clear = view.columns["conversation"].item(passage), relevance >= CLEAR
        head = view.head.item(passage)
        size = _ROW_CHARS + (view.size.item(passage) if page.all or head not in shown else 0)
        # Room that the usual number of hits leaves goes to further turns, since their rows are short.
        if len(rows) >= least and not (size <= room and (page.all or (is_turn and is_clear))):
            break
        # A page that follow-ups have filled spends no rows on saying them again.
        if rows and head in shown and room < 0 and not page.limit:
            break
        shown.add(head)
        room -= size
        if (update := ranking.later.get(passage)) and update not in shown:
            shown.add(update)
            room -= _ROW_CHARS + min(view.size.item(update), limits.GLIMPSE_CHARS)
        rows[passage] = []
        if not is_turn or allowed is None:
            continue
        # With `all`, less sure follow-ups count too, and a near match gets the first of its own.
        follow_ups = _follow_ups(view, head, allowed, _MAY_TELL if page.all else TELLING)
        for turn in islice(follow_ups, None if is_clear else int(page.all)):
            if turn not in shown and room > -_ROOM_FOR_FOLLOW_UPS:
                shown.add(turn)
                room -= min(view.size.item(turn), limits.GLIMPSE_CHARS)
                rows[passage].append(turn)
    heads = {view.head.item(passage) for passage in rows}
    return {passage: [turn for turn in then if turn not in heads] for passage, then in rows.items()}


def _add_findings(now: Snapshot, rows: dict[int, list[int]], allowed: Array) -> None:
    """The answer that gives a fault's cause seldom repeats the words in which the person reported the fault."""
    view = now.view
    for passage in islice(rows, _ANSWERED_HITS):
        answer = view.next.item(head := view.head.item(passage))
        is_kept_prompt = view.source.item(head) in (schema.RECORD, schema.CAPTURE) and view.tells.item(head)
        if is_kept_prompt and answer and answer not in rows and allowed.item(answer) and not view.tells.item(answer):
            said = cues.without_speaker(lookup.texts(now.db, [answer])[0])
            if telling.chance_of_finding(said) >= telling.MAY_HOLD_FINDING:
                rows[passage].insert(0, answer)


def _follow_ups(view: View, turn: int, allowed: Array, least_tells: int) -> Iterator[int]:
    """The person's next telling turns, until they pause or go on to small talk or plain requests."""
    passed_over, last_time = 0, view.time.item(turn)
    for _ in range(_MOST_TURNS_FOLLOWED):
        turn = view.next.item(turn)
        if not turn or passed_over > _MOST_PASSED_OVER or view.time.item(turn) - last_time > _PAUSE_SECONDS:
            return
        if view.tells.item(turn) >= least_tells and allowed.item(turn):
            passed_over, last_time = 0, view.time.item(turn)
            yield turn
        elif view.tells.item(turn):
            passed_over += 1


def _read(now: Snapshot, ranking: Ranking, rows: dict[int, list[int]], offset: int) -> list[Hit]:
    later = {passage: ranking.later[passage] for passage in rows if passage in ranking.later}
    wanted = [*rows, *later.values(), *(turn for then in rows.values() for turn in then)]
    hit_of = dict(zip(wanted, lookup.hits(now.db, wanted), strict=True))
    hits: dict[str, Hit] = {}
    for (passage, then), relevance in zip(rows.items(), ranking.relevance[offset:].tolist(), strict=False):
        update = hit_of[later[passage]] if passage in later else None
        found = {"weak": relevance < CLEAR, "later": update, "then": tuple(hit_of[turn] for turn in then)}
        hits.setdefault(hit_of[passage].id, replace(hit_of[passage], relevance=relevance, **found))
    return list(hits.values())
