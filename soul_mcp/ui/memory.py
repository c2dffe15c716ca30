"""Memory: the timeline, search, one entry, and the forms that change them."""

import re
from dataclasses import replace
from datetime import date
from itertools import groupby

from soul_mcp import limits
from soul_mcp.search import Found
from soul_mcp.search.text import words
from soul_mcp.ui import marks
from soul_mcp.ui.chart import chart
from soul_mcp.ui.places import Place
from soul_mcp.ui.replies import Done, Fields, Page, paged

_PAGE = 25


def timeline(place: Place, query: Fields) -> Page:
    if query.get("q", "").strip():
        found, terms = _search(place, query["q"])
        return Page("search.html", {"found": found, "hits": paged(found.hits, query, _PAGE), "terms": terms})
    hits = place.memory.recent(_PAGE + 1, query.get("before"))
    if not place.search.indexed():
        return Page("indexing.html", {})
    days = groupby(hits[:_PAGE], lambda hit: hit.when and hit.when.date())
    values = {
        "days": [(day, list(group)) for day, group in days],
        "older": hits[_PAGE - 1].id if len(hits) > _PAGE else "",
        "status": place.memory.status(),
        "chart": None if query.get("before") else chart(place.memory.days(), date.today()),
    }
    return Page("timeline.html", values)


def _search(place: Place, text: str) -> tuple[Found, frozenset[str]]:
    """As the agent's recall. If the last word matches nothing, it may still be being typed."""
    found, terms = place.memory.recall(text, limits.HITS), marks.terms_of(text)
    if last := re.search(r"\b[^\W_]{2,64}\Z", text):
        typed = set(words.terms(last[0]))
        if not any(any(marks.spans(hit.text, typed & terms)) for hit in found.hits[:_PAGE]) and (
            endings := place.search.completions("".join(words.split(last[0])).casefold())
        ):
            text = " ".join([text, *endings])[: limits.QUERY_CHARS]
            return place.memory.recall(text, limits.HITS), marks.terms_of(text)
    return found, terms


def entry(place: Place, query: Fields) -> Page:
    return Page("entry.html", {"detail": place.memory.get(query.get("id", ""))})


def add(place: Place, form: Fields) -> Done:
    stored = place.memory.remember(form.get("text", "").strip(), tags=_tags(form), shared="shared" in form)
    if stored.duplicate:
        return Done("duplicate", stored.id)
    return Done("added", stored.id, stored.secrets_masked, "memory")


def correct(place: Place, form: Fields) -> Done:
    """The correction takes the date of the memory, and so its place in the timeline."""
    old = place.memory.get(form.get("id", "")).hit
    text = form.get("text", "").strip()
    # A tag may hold a comma, so tags that were left alone are not split again.
    tags = old.tags if form.get("tags") in (None, ", ".join(old.tags)) else _tags(form)
    if (text, tags) == (old.text.strip(), old.tags):
        return Done("unchanged")
    stored = place.memory.remember(text, old.when, tags, replaces=old.id)
    done = Done("corrected", stored.id, stored.secrets_masked)
    return replace(done, page="entry", query={"id": stored.id}) if "alone" in form else done


def forget(place: Place, form: Fields) -> Done:
    detail = place.memory.get(form.get("id", ""))
    place.memory.forgetting.forget(detail.hit.id)
    did = "uncovered" if detail.replaces and not detail.replaced_by else "forgot"
    return Done(did, detail.hit.id, page="memory" if "alone" in form else "")


def restore(place: Place, form: Fields) -> Done:
    hit = place.memory.forgetting.restore(form.get("id", ""))
    return Done("restored", hit.id)


def _tags(form: Fields) -> tuple[str, ...]:
    return tuple(tag.strip() for tag in form.get("tags", "").split(",") if tag.strip())
