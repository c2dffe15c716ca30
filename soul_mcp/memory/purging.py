"""Purge: erasing for good the forgotten entries, and the words that the person deleted by hand."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from soul_mcp.exceptions import Conflict, SoulError
from soul_mcp.memory.merging import Merging
from soul_mcp.memory.place import Place
from soul_mcp.memory.traces import edit_history, on_text, remove_traces, walk_everything
from soul_mcp.store import blocks, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.erased import Erased, plain_words
from soul_mcp.store.text import read_entry_file, storage_errors
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Writer

_PURGED = "[purged]"
# A purged text is removed from the history only if it is this long. A shorter one could match unrelated text by chance.
_DISTINCT_CHARS = 12
_TELLING_WORD_CHARS = 4
# A recorded turn goes if it has this share of a purged entry's longer words, as the person seldom said it verbatim.
_SHARE_OF_WORDS = 0.6
_MARKDOWN_OR_BACKUP = re.compile(r"\.(?:md|markdown)\b", re.I)
_WORD = re.compile(r"\w+")


def purge(place: Place, expected: Sequence[Forgotten] | None) -> int:
    writer = place.writer
    writer.require_writable()
    place.recover()
    with storage_errors("purge", writer.root):
        # With the locks, no forget is half done, whose entries would be in the trash and still in their file.
        changing = {entry.path for entry in writer.trash.stored()}.intersection(writer.entry_files.paths())
        with writer.lock_all(writer.root / path for path in changing):
            stored, gone = writer.trash.stored(), writer.trash.forgotten()
        gone = [entry for entry in gone if not layout.is_conflict_copy(entry.path)]
        if expected is not None and {entry.id for entry in gone} - {entry.id for entry in expected}:
            raise Conflict("More memories were forgotten meanwhile. Nothing was erased; run purge again.")
        _remove_other_copies(writer, gone)
        erased = Erased()
        for entry in gone:
            erased.add_entry(entry.entry, blocks.has_written_id(entry.lines))
        Merging(writer, place.search).note_erased(erased)

        _remove_from_record(writer, [entry.entry for entry in gone])
        for path in writer.history.paths():
            _remove_what_was_deleted_by_hand(writer, path)
        texts = [entry.entry.text for entry in gone if len(entry.entry.text) >= _DISTINCT_CHARS]
        edit_history(writer, partial(_without_texts, texts))
        remove_traces(writer, place.search)
        # This comes last, so that a purge that fails can be run again.
        writer.trash.discard(stored)
    return len({entry.id for entry in gone})


def _remove_other_copies(writer: Writer, gone: list[Forgotten]) -> None:
    """An entry may also stand in a second import, or in a copy that an editor, a sync tool or the person made."""
    ids = {entry.id for entry in gone if blocks.has_written_id(entry.lines)}
    if not ids:
        return
    entry_files = set(writer.entry_files.paths())
    for path in sorted(entry_files):
        writer.take_for_good(path, sorted(ids & blocks.written_ids(writer.entry_files.read(path))))
    for file in _markdown_and_its_backups(writer.root):
        if file.relative_to(writer.root).as_posix() not in entry_files and (held := _ids_held(file, ids)):
            writer.change(file, partial(_without_entries, held), history=False)


def _markdown_and_its_backups(root: Path) -> Iterator[Path]:
    """Also those in hidden folders, and those with names such as MEMORY.md.bak or MEMORY.md~."""
    for folder, folders, names in walk_everything(root):
        folders[:] = [name for name in folders if name not in (".history", ".state")]
        files = (folder / name for name in names if _MARKDOWN_OR_BACKUP.search(name))
        yield from (file for file in files if not file.is_symlink())


def _ids_held(file: Path, ids: set[str]) -> set[str]:
    """A file that cannot be read holds none, so that it does not stop the purge."""
    with contextlib.suppress(SoulError):
        return ids & blocks.written_ids(read_entry_file(file))
    return set()


def _without_entries(ids: set[str], data: bytes | None) -> bytes | None:
    for entry_id in sorted(ids):
        data = data and blocks.take(data, entry_id).data
    return data


def _remove_from_record(writer: Writer, purged: list[Entry]) -> None:
    sources = {source for entry in purged for source in entry.source.split()}
    said = [words for entry in purged for text in (entry.text, entry.quote) if (words := _telling_words(text))]

    def repeats_one(turn: Entry) -> bool:
        words = _telling_words(turn.text)
        return turn.id in sources or any(len(words & other) >= _SHARE_OF_WORDS * len(other) for other in said)

    for path, _ in layout.walk_records(writer.root) if purged else ():
        turns = map(blocks.parsed, blocks.by_id(writer.entry_files.read(path)).values())
        writer.take_for_good(path, [turn.id for turn in turns if turn and repeats_one(turn)])


def _telling_words(text: str) -> set[str]:
    return {word for word in plain_words(text).split() if len(word) >= _TELLING_WORD_CHARS}


def _remove_what_was_deleted_by_hand(writer: Writer, path: str) -> None:
    """Take out of a file's earlier versions the lines and words that the person deleted from it in an editor."""
    history = writer.history
    with writer.lock(writer.root / path):
        current = history.current(path)
        if layout.holds_entries(path):
            history.drop(path)
            return
        lines: set[str] = set()
        words: set[str] = set()
        newer, is_newer_ours = (current or b"").decode(errors="replace"), False
        for snapshot, data in history.contents(path):
            text = data.decode(errors="replace")
            if snapshot.via is not None and not is_newer_ours:
                lines |= _lines_in(text) - _lines_in(newer)
                words |= set(_WORD.findall(text)) - set(_WORD.findall(newer))
            newer, is_newer_ours = text, snapshot.via is not None
        # What the file says again today was not deleted after all.
        today = (current or b"").decode(errors="replace")
        lines, words = lines - _lines_in(today), words - set(_WORD.findall(today))

        def without_deleted(text: str) -> str:
            kept = "".join(line for line in text.splitlines(keepends=True) if line.strip() not in lines)
            return _WORD.sub(lambda word: _PURGED if word[0] in words else word[0], kept)

        if lines and current is None:
            history.drop(path)
        elif lines:
            history.rewrite(path, partial(on_text, without_deleted))


def _lines_in(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}


def _without_texts(texts: list[str], version: str) -> str:
    for text in texts:
        version = version.replace(text, _PURGED).replace(text.replace("\n", "\r\n"), _PURGED)
    return version
