"""Purge: erasing for good the forgotten entries, and the words that the person deleted by hand."""

import re
from collections.abc import Sequence
from functools import partial

from soul_mcp.exceptions import Conflict
from soul_mcp.memory.place import Place
from soul_mcp.memory.traces import edit_history, on_text, remove_traces
from soul_mcp.store import blocks, layout
from soul_mcp.store.entries import Entry
from soul_mcp.store.erased import Erased, plain_words
from soul_mcp.store.text import storage_errors
from soul_mcp.store.trash import Forgotten
from soul_mcp.store.writer import Writer

_PURGED = "[purged]"
# A purged text is removed from the history only if it is this long. A shorter one could match unrelated text by chance.
_DISTINCT_CHARS = 12
_TELLING_WORD_CHARS = 4
# A recorded turn goes if it has this share of a purged entry's longer words, as the person seldom said it verbatim.
_SHARE_OF_WORDS = 0.6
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
        place.merging.note_erased(erased)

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
    """Release 0.1.0 forgot only one copy of an entry that was imported twice, and a sync tool may have made more."""
    ids = {entry.id for entry in gone if blocks.has_written_id(entry.lines)}
    for path in writer.entry_files.paths() if ids else ():
        writer.take_for_good(path, sorted(ids & blocks.written_ids(writer.entry_files.read(path))))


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
