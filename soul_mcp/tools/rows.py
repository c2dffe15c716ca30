"""An entry or a note as the tools' results show it."""

from typing import TYPE_CHECKING

from soul_mcp.store.state import Json
from soul_mcp.tools.replies import present

if TYPE_CHECKING:
    from soul_mcp.search import Hit


def profile_row(hit: "Hit") -> Json:
    """The least that can be said, since the profile rides in every conversation."""
    return present(id=hit.id, text=hit.text, excerpt=hit.excerpt)


def brief_row(hit: "Hit") -> Json:
    when = hit.when and hit.when.isoformat(timespec="minutes")
    return {"id": hit.id, "text": hit.text, "when": when, "path": hit.path, **present(excerpt=hit.excerpt)}
