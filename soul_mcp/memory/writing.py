"""Adding entries, and replacing older ones."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

from soul_mcp import limits
from soul_mcp.exceptions import Conflict, InvalidArgument
from soul_mcp.memory import duplicates
from soul_mcp.memory.place import Place, hit_of, require_one_fact
from soul_mcp.memory.requests import clean_tags, require_text
from soul_mcp.search import Hit, Kind, Search, is_fact, kind_in, kind_of, same_words
from soul_mcp.store import blocks, disk, entries, layout
from soul_mcp.store.author import current_author
from soul_mcp.store.dates import day_of, localize, stamp
from soul_mcp.store.entries import Entry
from soul_mcp.store.secrets import mask, masked
from soul_mcp.store.writer import require_utf8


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
    title: str = ""
    finding: bool = False
    pasted: bool = False
    unattended: bool = False
    # With None, a replacement is open or done as the entry that it replaces was.
    open: bool | None = None
    due: date | None = None
    until: date | None = None


@dataclass(frozen=True)
class Stored:
    """For a duplicate, `id` is that of the earlier entry, and `entry` is what the caller gave."""

    id: str
    path: str
    entry: Entry
    duplicate: bool = False
    secrets_masked: int = 0


@dataclass(frozen=True)
class _Draft:
    """An entry that is ready to be written. It follows the entry `after`, or else the end of its file."""

    entry: Entry
    path: str
    secrets_masked: int
    replaced: list[Hit]
    after: str | None
    duplicate_of: str | None = None

    @property
    def stored(self) -> Stored:
        entry_id = self.duplicate_of or self.entry.id
        return Stored(entry_id, self.path, self.entry, bool(self.duplicate_of), self.secrets_masked)

    @property
    def paths(self) -> set[str]:
        """A replacement also locks the files of what it replaces, so that no entry is replaced twice at once."""
        return {self.path, *(hit.path for hit in self.replaced)}


class Writing:
    def __init__(self, place: Place) -> None:
        self._place, self._writer = place, place.writer

    def add(self, addition: Addition) -> Stored:
        appended = None
        with self._locked([addition]) as (draft,):
            if draft.duplicate_of:
                if marks := _marks_given(addition, draft.entry):
                    mark = partial(blocks.with_fields, entry_id=draft.duplicate_of, fields=marks)
                    self._writer.change_all({draft.path: mark})
                return draft.stored
            if draft.after:
                self._writer.change_all({draft.path: partial(self._with_entries, [draft])})
            else:
                appended = self._place.append(draft.path, entries.render(draft.entry))
        if appended:
            self._place.search.appended(draft.path, appended)
        self._place.log("memory remember")
        return draft.stored

    def apply(self, additions: Sequence[Addition]) -> list[Stored]:
        """Store all of these or none, even if the process is killed."""
        with self._locked(additions) as drafts:
            new: dict[str, list[_Draft]] = {}
            stored = []
            for draft in drafts:
                same_file = new.get(draft.path, [])
                at = next(
                    (at for at, other in enumerate(same_file) if duplicates.repeats(other.entry, draft.entry)), None
                )
                if at is not None and not draft.duplicate_of:
                    first = same_file[at]
                    same_file[at] = replace(first, entry=_also_replacing(first.entry, draft.entry.replaces))
                    draft = replace(draft, duplicate_of=first.entry.id)
                if not draft.duplicate_of:
                    new.setdefault(draft.path, []).append(draft)
                stored.append(draft.stored)
            if new:
                self._writer.change_all({path: partial(self._with_entries, own) for path, own in new.items()})
                self._place.log("memory remember")
        return stored

    @contextlib.contextmanager
    def _locked(self, additions: Sequence[Addition]) -> Iterator[list[_Draft]]:
        """The checked drafts, with the locks of their files held.

        The index is asked first, so that no writer waits for it. If a file changes meanwhile, the files are asked.
        """
        drafts = [self._draft(addition) for addition in additions]
        files = [self._writer.root / path for draft in drafts for path in draft.paths]
        signatures = list(map(disk.signature_of, files))
        search = None if self._writer.holds_a_lock() else self._place.search
        checked = [self._checked(draft, search) for draft in drafts]
        with self._writer.lock_all(files):
            is_unchanged = signatures == list(map(disk.signature_of, files))
            yield checked if is_unchanged else [self._checked(draft, None) for draft in drafts]

    def _draft(self, addition: Addition) -> _Draft:
        require_text("text", addition.text, limits.TEXT_CHARS)
        self._writer.require_writable()
        if addition.due and addition.open is False:
            raise InvalidArgument("`due` makes an entry open, but `open` is false. Give only one of them.")
        text, secrets = mask(addition.text)
        now = localize(datetime.now()).replace(second=0, microsecond=0)
        given = {name: value for name, value in vars(addition).items() if name != "shared"}
        entry = replace(
            Entry(id=entries.new_id(), via=current_author().via, **given),
            text=text,
            when=localize(addition.when or now).replace(second=0, microsecond=0),
            tags=clean_tags(addition.tags),
            replaces=tuple(dict.fromkeys(addition.replaces)),
            quote=masked(addition.quote),
            title=masked(addition.title),
            open=bool(addition.open and not addition.due),
            due=localize(addition.due) if isinstance(addition.due, datetime) else addition.due,
            until=addition.until and day_of(addition.until),
        )
        replaced = [self._place.hit(old, "replaces") for old in entry.replaces]
        # A new text that is a list too is the corrected list.
        for old in replaced if entries.list_items(text) < 2 else ():
            require_one_fact(old, "replaces")
        if replaced and entry.always is not False and not (entry.pasted or entry.finding):
            entry = _in_place_of(entry, replaced)
        entry = _with_dates_of(replaced, entry, addition)
        if entry.when and entry.when > now and not entry.origin:
            entry = replace(entry, stored=now)

        path, after = self._path_for(addition.shared, replaced), None
        if len(replaced) == 1 and not entry.batch and addition.when and _corrects_in_place(entry, path, replaced[0]):
            (old,) = replaced
            path, after = old.path, old.id
            entry = replace(entry, conversation=old.conversation, title=old.title, origin=old.origin)
        self._place.require_public(path)
        return _Draft(entry, path, secrets, replaced, after)

    def _path_for(self, shared: bool | None, replaced: list[Hit]) -> str:
        projects = {old.project for old in replaced} - ({""} if shared is False else set())
        if shared or len(projects) > 1:
            return self._place.shared_path
        return self._place.path_of(projects.pop()) if projects else self._place.own_path

    def _checked(self, draft: _Draft, search: Search | None) -> _Draft:
        """Compare the draft with what its file holds. Without `search`, only the files are read."""
        entry, file = draft.entry, self._writer.root / draft.path
        indexed = search.possible_duplicates(draft.path, entry) if search else None
        if draft.replaced:
            current = list(dict.fromkeys(self._current_version(old, draft) for old in entry.replaces))
            if len(current) == 1 and current[0] not in entry.replaces:
                return replace(draft, duplicate_of=current[0])
            entry = replace(entry, replaces=tuple(current))

        candidates: Sequence[Hit | Entry] = duplicates.in_file(file, entry) if indexed is None else indexed
        same = [] if draft.after else [other for other in candidates if duplicates.repeats(other, entry)]
        # Only a fact can be changed back. A logged exchange that repeats another is always a duplicate.
        is_repeat = same and not entry.replaces
        if is_repeat and (entry.origin or not duplicates.was_changed_since(file, same[-1], entry, search)):
            return replace(draft, duplicate_of=same[-1].id)
        # The new entry takes the place of those with the same words, so that the fact is never there twice.
        return replace(draft, entry=_also_replacing(entry, [other.id for other in same]))

    def _current_version(self, old: str, draft: _Draft) -> str:
        """Return `old` if nothing has replaced it, or the id of its replacement if that has the draft's words.

        Raises `Conflict` if the replacement has other words, or has itself been replaced.
        """
        newer = next(iter(self._replacements(old, draft)), None)
        if not newer:
            return old
        if not same_words(newer.text, draft.entry.text):
            raise Conflict(f"replaces: {old} was already replaced by {newer.id}. Get that one, and replace it instead.")
        if later := self._replacements(newer.id, draft):
            raise Conflict(f"replaces: {old} is out of date; {later[0].id} came after it. Replace that one instead.")
        return newer.id

    def _replacements(self, entry_id: str, draft: _Draft) -> list[Hit]:
        """A replacement that another project made for itself does not count here."""
        place = self._place
        projects = {*place.projects, layout.split_project(draft.path)[0]}
        paths = sorted({*draft.paths, *map(place.path_of, projects)})
        place.located([entry_id], paths, "replaces")
        return list(map(hit_of, self._writer.entry_files.replacing({entry_id}, paths)))

    def _with_entries(self, drafts: list[_Draft], data: bytes) -> bytes:
        require_utf8(self._writer.root / drafts[0].path, data)
        for draft in drafts:
            lines = entries.render(draft.entry)
            if draft.after:
                data = blocks.put(data, draft.entry.id, lines.rstrip(b"\n"), [draft.after])
            else:
                data += blocks.ending(data, lines)
        return data


def _with_dates_of(replaced: list[Hit], entry: Entry, addition: Addition) -> Entry:
    """A new version neither closes a to-do nor opens it again, unless the caller says so."""
    if not addition.when:
        entry = replace(entry, follows=any(map(entry.corrects, replaced)))
    for old in replaced:
        is_same_fact = same_words(old.text, entry.text)
        if is_same_fact and old.stored and not addition.when:
            entry = replace(entry, when=old.when, follows=False)
        # A new fact may well outlast the one that it replaces.
        if not entry.until and (is_same_fact or entry.corrects(old) or (old.is_open and not old.is_expired)):
            entry = replace(entry, until=old.until)
    tasks = [old for old in replaced if old.is_open] or [old for old in replaced if old.done]
    if not tasks or addition.due or addition.open is False:
        return entry
    old = min(tasks, key=lambda task: day_of(task.due or date.max))
    if addition.open:
        return replace(entry, due=old.due, open=not old.due) if old.is_open else entry
    return replace(entry, open=old.open, due=old.due, done=old.done, done_note=old.done_note)


def _marks_given(addition: Addition, entry: Entry) -> dict[str, str | None]:
    """The fields of a heading that a repeat of an entry sets on that entry."""
    marks = {
        "always": entries.YES_OR_NO.get(addition.always),
        "open": "yes" if addition.open else None,
        "due": addition.due and entry.due and stamp(entry.due),
        "until": addition.until and stamp(day_of(addition.until)),
    }
    return {name: value for name, value in marks.items() if value}


def _in_place_of(entry: Entry, replaced: list[Hit]) -> Entry:
    """A replacement is in the profile if any entry that it replaces was, whatever the judge makes of its words."""
    # Talk is never judged, so it has no place to pass on.
    facts = [old for old in replaced if is_fact(old, old.path)]
    kind = max(map(kind_in, facts), default=Kind.NONE)
    always = entry.always
    if always is None and any(old.always for old in replaced):
        always = True
    elif always is None and not kind and any(old.always is False for old in replaced):
        always = False
    if kind:
        return replace(entry, always=always, profile=max(kind, kind_of(entry.text)).name.lower())
    return replace(entry, always=always, profile="none" if facts and always is None else "")


def _also_replacing(entry: Entry, ids: Sequence[str]) -> Entry:
    return replace(entry, replaces=tuple(dict.fromkeys([*entry.replaces, *ids]))) if ids else entry


def _corrects_in_place(entry: Entry, path: str, old: Hit) -> bool:
    """A replacement with the old entry's own time is written right after it, to keep its place within that minute.

    An imported note is left alone: its file is compared with the source at the next import.
    """
    is_turn = bool(entries.split_speaker(old.text)[0])
    is_same_project = layout.split_project(path)[0] == old.project
    return entry.when == old.when and (old.path == path or (is_turn and is_same_project))
