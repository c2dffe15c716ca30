"""One run of an import: numbered files in a folder of its own, which hold only what the home lacks."""

import functools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import SoulError
from soul_mcp.memory.importing.held import HEADING, Captured, Held, ledger_of
from soul_mcp.memory.importing.versions import Match, lines_not_in, match_sections
from soul_mcp.store import entries, layout
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.erased import Erased
from soul_mcp.store.home import Home
from soul_mcp.store.secrets import mask, masked
from soul_mcp.store.text import plain_newlines

FILE_BYTES = limits.MIB
_FOLDER_LABEL_CHARS = 40


@dataclass(frozen=True, slots=True)
class Item:
    """The makings of one entry. `key` tells it from the same words said elsewhere, and is the same in every export.

    The entry's id is made from its format, key and text. Changing how a format makes those would import it twice.
    """

    text: str
    key: str
    when: datetime | None = None
    tags: tuple[str, ...] = ()
    conversation: str = ""
    title: str = ""
    via: str = ""
    origin: str = ""
    # For an entry that is in our format already: its id there, and the ids that it replaces there.
    old_id: str = ""
    replaces: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Document:
    """A text that its author may edit between two imports, as one item or as one for each section.

    `name` becomes each entry's first tag, by which a later import finds the earlier version.
    """

    name: str
    text: str
    items: list[Item]
    is_whole: bool = True
    # True if `name` is a file's path. Earlier versions are then looked for only in imports of the same source.
    is_named_by_path: bool = False
    # The items that earlier versions of soul-mcp made of the same text. Their entries are replaced.
    former: tuple[Item, ...] = ()


@dataclass
class Imported:
    """Counts of entries. `projects` has "" for the shared files, and `folders` are relative to the home."""

    formats: Counter[str] = field(default_factory=Counter)
    projects: Counter[str] = field(default_factory=Counter)
    folders: list[str] = field(default_factory=list)
    duplicates: int = 0
    secrets_masked: int = 0
    # Those that had no date, and got their file's time.
    undated: int = 0
    # The documents that changed after the person corrected or forgot their entry.
    corrected: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    """Where some items come from and where they go. `when` dates those that have no date of their own."""

    format: str
    project: str
    when: datetime
    # True if the source named the project, and not the person. Then a copy in any project counts as already there.
    is_routed: bool = False


@dataclass(frozen=True)
class _Candidate:
    item: Item
    entry: Entry
    unmasked: str
    secrets: int


class Import:
    """Each file appears whole or not at all, and ids follow from content, so a second run finishes a first.

    The caller holds the lock on the home's imports/ folder, unless this is a dry run.
    """

    def __init__(self, home: Home, source: Path, dry_run: bool) -> None:
        self.result = Imported()
        label = re.sub(r"[\W_]+", "-", masked(_plain(source.stem)).lower())[:_FOLDER_LABEL_CHARS].strip("-")
        self._folder_name = f"{label or 'import'}-{stable_id(str(source))[:6]}"
        self._home, self._dry_run = home, dry_run
        self._held, self._captured, self._erased = Held(home), Captured(home), Erased.read(home.root)
        self._label = functools.lru_cache(limits.TAGS)(self._make_label)
        # The entries that wait to be written, by project and format.
        self._pending: dict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self._has_written = False
        self._unkeyed = set[str]().union(*self._held.unkeyed.values())
        # The fields to add to the headings of turns that were imported without their conversation, by id.
        self._missing_fields: dict[bytes, bytes] = {}

    def add(self, batch: Batch, item: Item) -> None:
        candidate = self._candidate(batch, item)
        if not (known_id := self._known_id(batch, candidate)):
            self._store(batch, candidate)
            return
        self.result.duplicates += 1
        if item.conversation and known_id in self._unkeyed:
            self._missing_fields[known_id.encode()] = " ".join([*entries.text_fields(candidate.entry), ""]).encode()

    def add_document(self, batch: Batch, document: Document) -> None:
        """Add the sections that are new or changed. Each replaces its earlier version."""
        versions = self._earlier_versions(batch, document)
        version_ids = {version.id for version in versions}
        former = tuple(filter(None, (self._known_id(batch, self._candidate(batch, item)) for item in document.former)))
        gone = self._held.taken_out, self._erased.ids
        if any(self._held.is_corrected(old, version_ids) or any(old in ids for ids in gone) for old in former):
            self.result.duplicates += len(document.items)
            return
        outdated = {older for version in versions for older in version.replaces}
        latest = [version for version in versions if version.id not in outdated and version.id not in former]
        changed = self._changed(batch, self._candidates(batch, document), latest, outdated)
        if document.is_whole:
            matches = [Match(latest) for _ in changed]
        else:
            whole_text = masked(_plain(f"{Path(document.name).stem}\n{document.text}"))
            matches = match_sections([candidate.entry for candidate in changed], latest, whole_text)
        for candidate, match in zip(changed, matches, strict=True):
            entry = replace(candidate.entry, replaces=(*candidate.entry.replaces, *former))
            if match.is_held and not match.replaces:
                self.result.duplicates += 1
            else:
                self._store_version(batch, replace(candidate, entry=entry), match.replaces, version_ids)

    def ids_from(self, format: str, names: list[str]) -> list[str]:
        """The entries that these documents of the source gave to earlier imports, and that are still there."""
        versions = (version for name in names for version in self._held.versions(format, self._label(name)))
        ids = (entry.id for path, entry in versions if f"/{self._folder_name}/" in path)
        return [entry_id for entry_id in dict.fromkeys(ids) if entry_id not in self._held.taken_out]

    def finish(self) -> Imported:
        for project, format in list(self._pending):
            self._flush(project, format)
        if not self._dry_run:
            for path, ids in self._held.unkeyed.items():
                if any(entry_id.encode() in self._missing_fields for entry_id in ids):
                    self._home.writer.change(self._home.root / path, self._with_missing_fields, history=False)
            if self._has_written:
                self._home.log_change("import")
        return self.result

    def _candidate(self, batch: Batch, item: Item) -> _Candidate:
        unmasked = _plain(item.text)
        text, secrets = mask(unmasked)
        labels = [self._label(tag) for tag in item.tags[: limits.TAGS - 1]]
        entry = Entry(
            id=stable_id(batch.format, item.key, text),
            text=text,
            when=item.when or batch.when,
            tags=tuple(dict.fromkeys(filter(None, [*labels, batch.format]))),
            origin=item.origin,
            via=self._label(item.via),
            conversation=self._label(item.conversation),
            title=self._label(item.title),
        )
        return _Candidate(item, entry, unmasked, secrets)

    def _candidates(self, batch: Batch, document: Document) -> list[_Candidate]:
        """Entries that replace each other in the document do so under their new ids too."""
        candidates, new_ids = [], dict[str, str]()
        for item in document.items:
            candidate = self._candidate(batch, replace(item, tags=(document.name, *item.tags)))
            replaced = [new_ids.get(old_id, "") for old_id in item.replaces]
            if any(replaced):
                entry_id = stable_id(candidate.entry.id, *replaced)
                entry = replace(candidate.entry, id=entry_id, replaces=tuple(filter(None, replaced)))
                candidate = replace(candidate, entry=entry)
            new_ids[item.old_id] = candidate.entry.id
            candidates.append(candidate)
        return candidates

    def _earlier_versions(self, batch: Batch, document: Document) -> list[Entry]:
        return [
            entry
            for path, entry in self._held.versions(batch.format, self._label(document.name))
            if layout.split_project(path)[0] in ("", batch.project)
            and (not document.is_named_by_path or f"/{self._folder_name}/" in path)
        ]

    def _changed(
        self, batch: Batch, candidates: list[_Candidate], latest: list[Entry], outdated: set[str]
    ) -> list[_Candidate]:
        """The candidates that the home lacks. The versions of the others are taken out of `latest`."""
        replaced_here = {older for candidate in candidates for older in candidate.entry.replaces}
        ids_by_text = defaultdict(list)
        for version in latest:
            ids_by_text[masked(version.text)].append(version.id)
        changed, unchanged_ids = [], set()
        for candidate in candidates:
            known_id, same_text = self._known_id(batch, candidate), ids_by_text.get(candidate.entry.text, [])
            is_changed_back = known_id in outdated and known_id not in replaced_here
            if known_id and not is_changed_back:
                unchanged_ids.add(known_id)
            elif same_text and (known_id or len(candidates) == 1):
                unchanged_ids.add(same_text[0])
            else:
                changed.append(candidate)
        self.result.duplicates += len(candidates) - len(changed)
        latest[:] = [version for version in latest if version.id not in unchanged_ids]
        return changed

    def _store_version(self, batch: Batch, candidate: _Candidate, older: list[Entry], version_ids: set[str]) -> None:
        """A version that the person corrected or forgot must not come back, so only the lines that it lacked do."""
        corrected = [version for version in older if self._held.is_corrected(version.id, version_ids)]
        live = [version for version in older if version not in corrected]
        entry = candidate.entry
        if corrected:
            entry = replace(entry, text=lines_not_in(entry.text, corrected))
            if not entry.text or any(version.text == entry.text for version in live):
                self.result.duplicates += 1
                return
            self.result.corrected.append(entry.tags[0])
        replaces = (*entry.replaces, *(version.id for version in live))
        # Ids follow from the text, so a text that was changed back would reuse the id of its earlier version.
        # It gets a new id, and so does a text whose earlier version was corrected.
        entry_id = stable_id(entry.id, *replaces) if entry.id in version_ids or corrected else entry.id
        if entry_id != entry.id and self._is_known(batch, entry_id):
            self.result.duplicates += 1
        else:
            self._store(batch, replace(candidate, entry=replace(entry, id=entry_id, replaces=replaces)))

    def _known_id(self, batch: Batch, candidate: _Candidate) -> str | None:
        """The id under which the home has this item, or had it. An earlier mask may have hidden less of it, or more."""
        item, ids = candidate.item, [candidate.entry.id]
        if candidate.secrets:
            ids.append(stable_id(batch.format, item.key, candidate.unmasked))
        for entry in self._held.masked_otherwise(batch.format, candidate.unmasked):
            if entry.id == stable_id(batch.format, item.key, entry.text):
                ids.append(entry.id)
        return next((entry_id for entry_id in ids if self._is_known(batch, entry_id)), None)

    def _is_known(self, batch: Batch, entry_id: str) -> bool:
        held = self._held
        seen_from = held.ids.values() if batch.is_routed else (held.ids[""], held.ids[batch.project])
        return any(entry_id in ids for ids in (*seen_from, held.taken_out, self._erased.ids))

    def _store(self, batch: Batch, candidate: _Candidate) -> None:
        entry, result = candidate.entry, self.result
        # A note is dated by its last change, so only a turn can show that it was said after an erase.
        text = self._erased.remove_from(entry.text, entry.when if entries.split_speaker(entry.text)[0] else None)
        was_captured = self._captured.has(entry.conversation, text) or self._erased.has_turn(entry.conversation, text)
        if was_captured or not entries.split_speaker(text)[1].strip():
            result.duplicates += 1
            return
        pending = self._pending[batch.project, batch.format]
        pending += b"\n" + entries.render(entry if text == entry.text else replace(entry, text=text))
        self._held.ids[batch.project].add(entry.id)
        if batch.project not in result.projects:
            result.folders.append(self._folder(batch.project))
        result.formats[batch.format] += 1
        result.projects[batch.project] += 1
        result.secrets_masked += candidate.secrets
        result.undated += candidate.item.when is None
        if len(pending) >= FILE_BYTES:
            self._flush(batch.project, batch.format)

    def _folder(self, project: str) -> str:
        return layout.in_project(project, f"imports/{self._folder_name}")

    def _flush(self, project: str, format: str) -> None:
        data = bytes(self._pending.pop((project, format)))
        if self._dry_run:
            return
        folder = self._home.root / self._folder(project)
        file = folder / f"{1 + max(map(_number_of, folder.glob('*.md')), default=0):05}-{format}.md"
        ids = b"".join(entry_id + b"\n" for entry_id, _ in HEADING.findall(data))
        try:
            self._home.writer.change(ledger_of(file), lambda _: ids, history=False)
            self._home.writer.change(file, lambda old: (old or b"") + data.lstrip(b"\n"), history=False)
        except SoulError as error:
            if not self._has_written:
                raise
            cause = getattr(error.__cause__, "strerror", None) or error.code
            raise type(error)(
                f"Could not write {file}: {cause}. The files before it are imported, and stay. "
                "Check the folder and the free space, then run the import again to add the rest."
            ) from error
        self._has_written = True

    def _with_missing_fields(self, data: bytes | None) -> bytes | None:
        def complete(heading: re.Match[bytes]) -> bytes:
            is_keyed = b" conversation=" in heading[2]
            return heading[0] + (b"" if is_keyed else self._missing_fields.get(heading[1], b""))

        return data and HEADING.sub(complete, data)

    def _make_label(self, tag: str) -> str:
        """Short enough to search by and to correct. The hash keeps two long paths apart."""
        label = " ".join(self._erased.remove_from(masked(_plain(tag))).split())
        if len(label) <= limits.TAG_CHARS:
            return label
        ending = f"…{stable_id(label)}"
        return label[: limits.TAG_CHARS - len(ending)] + ending


def _plain(text: str) -> str:
    # JSON can spell half of an emoji, which UTF-8 cannot.
    return plain_newlines(text).encode(errors="replace").decode()


def _number_of(file: Path) -> int:
    digits = file.name.partition("-")[0]
    return int(digits) if digits.isdecimal() else 0
