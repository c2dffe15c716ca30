"""Adding entries, and replacing older ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from soul_mcp import limits
from soul_mcp.exceptions import Conflict
from soul_mcp.memory import duplicates
from soul_mcp.memory.checks import clean_tags, require_text
from soul_mcp.memory.place import Place
from soul_mcp.store import entries, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import mask, masked


@dataclass(frozen=True)
class Addition:
    """An entry to store. Unless `shared` says where, a replacement goes where the entry that it replaces is seen.

    The other fields mean what they do in `Entry`.
    """

    text: str
    when: datetime | None = None
    tags: Sequence[str] = ()
    replaces: Sequence[str] = ()
    shared: bool | None = None
    always: bool | None = None
    origin: str = ""
    conversation: str = ""
    batch: str = ""
    source: str = ""
    quote: str = ""


@dataclass(frozen=True)
class Stored:
    id: str
    path: str
    duplicate: bool = False
    secrets_masked: int = 0


class Writing:
    def __init__(self, place: Place) -> None:
        self._place = place

    def add(self, addition: Addition) -> Stored:
        place, writer = self._place, self._place.writer
        require_text("text", addition.text, limits.TEXT_CHARS)
        writer.require_writable()
        text, secrets = mask(addition.text)
        entry = Entry(
            id=entries.new_id(),
            text=text,
            when=entries.localize(addition.when or datetime.now()).replace(second=0, microsecond=0),
            tags=clean_tags(addition.tags),
            replaces=tuple(addition.replaces),
            origin=addition.origin,
            always=addition.always,
            via=current_author().via,
            conversation=addition.conversation,
            batch=addition.batch,
            source=addition.source,
            quote=masked(addition.quote),
        )
        path = place.shared_path if addition.shared else place.own_path
        for old in entry.replaces:
            # A new text that is a list too is the corrected list.
            if entries.list_items(text) < 2:
                place.require_one_fact(old, "replaces")
            if addition.shared is None:
                path = place.path_of(place.entry(old, "replaces").hit.project)
        file = writer.root / path
        with writer.lock(file):
            twins = [] if entry.replaces else place.search.possible_duplicates(path, entry)
            if twin := self._made_already(entry) if entry.replaces else duplicates.twin(file, entry, twins):
                return Stored(twin, path, True, secrets)
            block = entries.render(entry, text.count("\n") >= 3 and layout.is_under_git(writer.root))
            if twins is None:
                writer.append(file, block)
            else:
                place.search.append(path, lambda: writer.append(file, block))
            if place.home:
                writer.history.note(path, entry.id, block)
        place.log("capture" if entry.origin == "capture" else "memory remember")
        return Stored(entry.id, path, False, secrets)

    def _made_already(self, entry: Entry) -> str | None:
        """The id of an entry that has made this very replacement already."""
        for old in entry.replaces:
            if not (newer := self._place.entry(old, "replaces").replaced_by):
                continue
            made = self._place.get(newer)
            if made.hit.text != entry.text:
                raise Conflict(
                    f"replaces: {old} was already replaced by {newer}. Get that one, and replace it instead."
                )
            if later := made.replaced_by:
                raise Conflict(f"replaces: {old} is out of date; {later} came after it. Replace that one instead.")
            return newer
        return None
