"""What each of the three sweeps takes: an erase, a purge, and a sync that learns of another machine's."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from soul_mcp.exceptions import SoulError
from soul_mcp.memory.forgetting import Plan, carry_out_removal, hand_over, older_versions, take_out
from soul_mcp.memory.phrase import MARK, Phrase
from soul_mcp.memory.place import Place
from soul_mcp.memory.record import Record
from soul_mcp.memory.sweep import Kind, Sweep, all_text_of, is_log, is_prose, key_of, on_text, said_in
from soul_mcp.store import blocks, disk, entries, layout, sentences
from soul_mcp.store.entries import Entry, stable_id
from soul_mcp.store.entry_files import Located
from soul_mcp.store.erased import FOLDER, Erased, fingerprint, plain_words
from soul_mcp.store.outside import RETURNED
from soul_mcp.store.privacy import Exclusions, keep_private
from soul_mcp.store.state import Document
from soul_mcp.store.text import ascii_of, is_text
from soul_mcp.store.trash import Forgotten
from soul_mcp.wording import named

# The home would stop working if these were renamed.
_OWN_NAMES = {"projects", "imports", "journal", "conversations", "system", "knowledge", "skills", "SKILL.md"}
_JSON_VALUE = r'"(?:[^"\\\n]|\\.)*+"(?P<is_key>\s*+:)?'
_TITLE = r"(?m)^\ufeff?# +(.+)"
# A turn looks like a forgotten entry if it has this share of the entry's words of three letters or more.
_SHARE_OF_WORDS = 0.6
# A shorter text may stand in a note by chance.
_QUOTE_CHARS = 12
_ERASED_ELSEWHERE = (
    "Another machine has purged or erased some text, and what it listed is now gone here too. Text that only this "
    "machine held was not on its list, and git's history keeps what was committed. Unless you have already, run "
    "the same `soul-mcp erase` or `soul-mcp purge` here."
)


class _OwnSweep(Sweep):
    """A sweep that the person asked for on this machine."""

    def prepare(self) -> None:
        # The hashes are written first: after a failure, a second run would not find what is gone already.
        is_shared = layout.is_under_git(self.root)
        name = replace(self.erased, renamed=self.erased.renamed if is_shared else set()).write(self.root)
        if name and is_shared:
            _note_followed(self.place, [name])
        hand_over(self.place, self.chosen_ids("entry", "returned"))

    def chosen_ids(self, *kinds: Kind) -> list[str]:
        return [row.id for row in self.rows.values() if row.kind in kinds and row.key in self.chosen]


class Erase(_OwnSweep):
    """Takes some words out of a home.

    An entry is one fact, so one that holds the words goes whole. From a note, and from an entry that is a list,
    free-form text or an imported note, only the sentences that hold them go.
    """

    def __init__(self, place: Place, text: str) -> None:
        super().__init__(place)
        self._phrase = Phrase(text)
        self._paths: set[str] = set()
        self._answers: set[str] = set()

    def may_concern(self, data: bytes) -> bool:
        if self._answers and not self._answers.isdisjoint(blocks.written_ids(data)):
            return True
        text = data.decode(errors="replace")
        return self._phrase.may_be_in(text) or self._phrase.may_be_in(unquote(text))

    def edit_entry(self, path: str, entry: Entry, lines: bytes, is_earlier: bool) -> bytes | None:
        if not self._is_in(entry):
            is_offered = entry.id in self._answers
            return None if is_offered and self.entry_goes("answer", path, entry, lines, offered=True) else lines
        if self._goes_whole(path, entry, lines):
            is_turn = entry.conversation and not layout.is_import(path)
            kind: Kind = "history" if is_earlier else "turn" if is_turn else "entry"
            return None if self._entry_goes(kind, path, entry, lines) else lines
        if not blocks.has_written_id(lines) or entry.when is None:
            return on_text(lambda text: self.edit_text(path, text, is_earlier), lines)

        def edited(name: str, value: str) -> str:
            if name == "text":
                return self.edit_text(path, value, is_earlier, entry.id).strip() or MARK
            kind: Kind = "history" if is_earlier else "words"
            if not self._phrase.is_in(value) or not self.goes(kind, path, f"{name}: {value}"):
                return value
            self.erased.add_sentences(value)
            # The turns of one conversation must still share a key, and no other conversation's.
            return stable_id(value) if name == "conversation" else self._phrase.replaced(value)

        fields = {name: edited(name, value) for name, value in said_in(entry).items()}
        new = replace(entry, tags=tuple(edited("tag", tag) for tag in entry.tags), **fields)  # type: ignore[arg-type]
        return lines if new == entry else blocks.with_line_ends(entries.render(new), blocks.newline_of(lines))

    def before_file(self, path: str, data: bytes) -> None:
        """The answer to "What is Ann's number?" is about her, though it has no name."""
        if b" conversation=" in data and is_text(data) and self.may_concern(data):
            asked: dict[str, bool] = {}
            for entry in entries.parse(data):
                if entries.split_speaker(entry.text)[0] == entries.USER:
                    asked[entry.conversation] = self._phrase.is_in(entry.text.partition(": ")[2])
                elif entry.conversation and asked.get(entry.conversation):
                    self._answers.add(entry.id)

    def takes_forgotten(self, gone: Forgotten) -> bool:
        return self._is_in(gone.entry) and self._entry_goes("forgotten", gone.path, gone.entry, gone.lines)

    def edit_text(self, path: str, text: str, is_earlier: bool, entry_id: str = "") -> str:
        chosen = []
        # A molt holds the identity and the Pad between code fences.
        for piece in self._phrase.pieces(text, has_code=not layout.is_molt(path)):
            words, is_code = text[piece.start : piece.end], piece.kind == "code"
            kind: Kind = "sentence" if piece.kind == "sentence" else "words"
            if self.goes("code" if is_code else "history" if is_earlier else kind, path, words, entry_id, is_code):
                chosen.append(piece)
                self.erased.add_sentences(words)
        return self._phrase.cut(text, chosen)

    def look_at_file(self, path: str, data: bytes) -> None:
        phrase, text = self._phrase, data.decode(errors="replace")
        is_state = ".state" in path.split("/") and not layout.is_expiring(path)
        if is_log(path):
            if phrase.is_in(text.replace("\\n", "\n")):
                self.ask_about_logs()
        elif layout.split_project(path)[1] == layout.PINS:
            self._paths.add(path)
            # A pin follows its note to a new name. Any other stays as it is.
            pins = (pin for pin in re.findall(r'"([^"]+)"', text) if phrase.is_in(pin))
            if any(os.path.isabs(pin) or not (is_prose(pin) and os.path.exists(self.root / pin)) for pin in pins):
                self._leave(path)
        elif is_state:
            if on_text(partial(self._edited_json, path), data) != data:
                self.add_step(path, partial(self.change, path, partial(on_text, partial(self._edited_json, path))))
        elif is_prose(path) and "\0" not in text:
            self._paths.add(path)
            self.left["Words that only contain it, or have other accents, stay"] |= phrase.words_alike(text)
            if not is_text(data) and not phrase.is_in(text) and phrase.is_in(data.decode("latin-1")):
                self._leave(path)
        elif phrase.replaced_in_name(path, MARK) != path or self._is_in_other_file(path, data):
            self._leave(path)

    def look_further(self) -> None:
        self._ask_about_older_versions()
        self._paths.update(self.writer.history.paths())
        paths = sorted(filter(is_prose, self._paths))
        for path in filter(self._may_be_a_note, paths):
            self._ask_about_whole_note(path)
        for path in _with_folders(paths):
            self._ask_about_name(path)

    def prepare(self) -> None:
        super().prepare()
        if older := self.chosen_ids("older"):
            take_out(self.place, older, revert=True, private_too=True)

    def _ask_about_older_versions(self) -> None:
        listed = {row.id for row in self.rows.values() if row.kind == "entry"}
        ending = {old.id for _, old in older_versions(self.place, self.chosen_ids("entry"))}
        for path, old in older_versions(self.place, listed):
            if old.id not in ending:
                # The person keeps the entry that replaced it, so it does not count again.
                self.chosen.discard(key_of(old))
            self.goes("older", path, all_text_of(old), old.id, key=key_of(old))

    def _is_in(self, entry: Entry) -> bool:
        said = said_in(entry) | {"text": entries.split_speaker(entry.text)[1]}
        return any(map(self._phrase.is_in, (*said.values(), *entry.tags)))

    def _entry_goes(self, kind: Kind, path: str, entry: Entry, lines: bytes) -> bool:
        if not self.entry_goes(kind, path, entry, lines):
            return False
        for piece in self._phrase.pieces(entry.text):
            self.erased.add_sentences(entry.text[piece.start : piece.end])
        return True

    def _goes_whole(self, path: str, entry: Entry, lines: bytes) -> bool:
        # An import's tags name a whole chat, folder or format, and not what the one entry is about.
        if not layout.is_import(path) and any(map(self._phrase.is_in, entry.tags)):
            return True
        speaker, text = entries.split_speaker(entry.text)
        if not self._phrase.is_in(text):
            return False
        # An edit changes a hand-written entry's id, and so would revive one that was replaced.
        files = self.writer.entry_files
        if not blocks.has_written_id(lines) and files.replacing({entry.id}, files.memory_paths()):
            return True
        if entry.when is None or (layout.is_import(path) and "\n\n" in text and not speaker):
            return False
        # A list is many facts. It goes only if no item is left.
        return entries.list_items(text) < 2 or not entries.list_items(self._phrase.cut(text, self._phrase.pieces(text)))

    def _edited_json(self, path: str, text: str) -> str:
        """One of our own files of state, with the words replaced in its values."""

        def edit(match: re.Match[str]) -> str:
            try:
                value = "" if match["is_key"] else json.loads(match[0])
            except ValueError:
                value = match[0].strip('"')
            is_chosen = self._phrase.is_in(value) and self.goes("state", path, value)
            return json.dumps(self._phrase.replaced(value)) if is_chosen else match[0]

        return re.sub(_JSON_VALUE, edit, text)

    def _is_in_other_file(self, path: str, data: bytes) -> bool:
        # Read byte by byte, a file in UTF-16 or a Western code page still shows most words.
        text = data.decode() if is_text(data) else ascii_of(data).decode("latin-1")
        return text != layout.STARTERS.get(path) and self._phrase.is_in(re.sub(r"\\[nrt]|_", " ", text))

    def _leave(self, path: str) -> None:
        self.left["These files may hold it, but are not markdown in UTF-8. Edit or delete them yourself"].add(path)

    def _may_be_a_note(self, path: str) -> bool:
        return is_prose(path) and not (layout.is_own_file(path) or layout.is_molt(path))

    def _ask_about_whole_note(self, path: str) -> None:
        """A note that is named after the words is on the list. One whose name or title only holds them is offered."""
        history, phrase = self.writer.history, self._phrase
        stem = os.path.splitext(path.rpartition("/")[2])[0].replace("_", " ")
        inside = [row for row in self.rows.values() if row.path == path]
        if not inside and not phrase.is_in(stem):
            return
        current = history.current(path)
        versions = [data for data in (current, *(data for _, data in history.contents(path))) if data]
        newest, *earlier = [data.decode(errors="replace") for data in versions] or [""]
        names = [stem, *re.findall(_TITLE, newest)[:1]]
        if not any(map(phrase.is_in, names)) or "\0" in newest or self.holds_entries(path, current or b""):
            return
        lines = dict.fromkeys(line for text in (newest, *earlier) for line in text.splitlines() if line.strip())
        text = "\n".join(lines)
        if not self.goes("note", path, text, offered=not any(map(phrase.is_all_of, names)), key=stable_id(path, text)):
            return
        if any(row.key not in self.chosen and not row.offered for row in inside):
            # The person keeps something that stands in this note.
            self.chosen.discard(stable_id(path, text))
            return
        self.erased.add_sentences(text)
        self.add_step(path, partial(self._delete_note, path, current), first=True)

    def _delete_note(self, path: str, shown: bytes | None) -> None:
        with self.writer.lock(self.root / path):
            if self.writer.history.current(path) == shown:
                self.change(path, lambda data: None if data == shown else data)
                if path in self.writer.history.paths():
                    self.writer.history.drop(path)

    def _ask_about_name(self, path: str) -> None:
        folder, slash, name = path.rpartition("/")
        stem, suffix = os.path.splitext(name) if is_prose(name) else (name, "")
        # The hash keeps two names apart, and gives a second run the same one.
        new_name = self._phrase.replaced_in_name(stem, f"erased-{stable_id(path)[:4]}") + suffix
        if new_name == name or name in _OWN_NAMES or layout.is_molt(path):
            return
        is_project = bool(layout.split_project(f"{path}/")[0]) and folder == "projects"
        is_hidden = folder.startswith(".") and not suffix
        if is_project or is_hidden or name.startswith(".") or layout.is_own_file(path):
            if is_project or is_hidden:
                self.left["These names stay, because a checkout or a program finds its files by them"].add(path)
        elif os.path.lexists(self.root / (folder + slash + new_name)):
            self.left["These names stay, because the new name is taken"].add(path)
        elif self.goes("name", path, f"{name} → {new_name}"):
            self.erased.add_name(path, new_name)

    def rename(self) -> None:
        if not self.erased.renamed:
            return
        paths = sorted(filter(is_prose, self._paths))
        new_path, exclusions = self.erased.new_path, Exclusions(self.root)
        # A file that the rules keep private gets a rule for its new name before it gets that name.
        private = map(new_path, filter(exclusions.excludes, paths))
        keep_private(self.writer, [new for new in private if not exclusions.excludes(new)])

        def with_new_pins(text: str) -> str:
            for path in (path for path in paths if new_path(path) != path):
                for is_ascii in (True, False):
                    old, new = (json.dumps(name, ensure_ascii=is_ascii)[1:] for name in (path, new_path(path)))
                    text = text.replace(old, new)
            return text

        for pins in (path for path in self._paths if layout.split_project(path)[1] == layout.PINS):
            self.change(pins, partial(on_text, with_new_pins))
            if pins in self.writer.history.paths():
                with self.writer.lock(self.root / pins):
                    self.writer.history.rewrite(pins, partial(on_text, with_new_pins))
        # The files in a folder are renamed before the folder.
        for path in reversed(_with_folders(paths)):
            file, new_name = self.root / path, new_path(path).rpartition("/")[2]
            if new_name != file.name and os.path.lexists(file):
                disk.rename(file, file.with_name(new_name))
        _rename_history(self.place, self.erased)


class Purge(_OwnSweep):
    """Takes the forgotten entries, and the turns that they were learned from."""

    def _start(self) -> None:
        super()._start()
        trash = self.writer.trash
        self.place.recover()
        stored, absent = trash.stored(), {gone.id: gone for gone in trash.forgotten()}
        erased = Erased.read(self.root)
        # An entry that we took out has returned, unless it is absent from the files.
        taken_out = erased.ids | {gone.id for gone in stored if not gone.by_hand}
        taken_out |= {change.id for change in self.writer.outside.noted() if change.code == RETURNED}
        self._kinds: dict[str, Kind] = dict.fromkeys(taken_out, "returned")
        self._kinds |= {key: "removed" if gone.by_hand else "forgotten" for key, gone in absent.items()}
        self._listed = [gone for gone in stored if gone.id in self._kinds]
        forgotten = [gone.entry for gone in self._listed if self._kinds[gone.id] == "forgotten"]
        # For each turn, the entries that were learned from it. None are left of those that another machine purged.
        self._sources: dict[str, list[Entry]] = {source: [] for source in erased.sources}
        for entry in (gone.entry for gone in self._listed):
            for source in entry.source.split():
                self._sources.setdefault(source, []).append(entry)
        self._said = [words for entry in forgotten if (words := _longer_words(entry.text))]
        self._quotable = [entry for entry in forgotten if len(entry.text) >= _QUOTE_CHARS]
        self._kept_turns: set[str] = set()
        for gone in self._listed:
            self.takes_forgotten(gone)

    def may_concern(self, data: bytes) -> bool:
        return bool(self._listed) or any(key in self._kinds or key in self._sources for key in blocks.written_ids(data))

    def takes_forgotten(self, gone: Forgotten) -> bool:
        return gone.id in self._kinds and self._goes(gone.path, gone.entry, gone.lines)

    def edit_entry(self, path: str, entry: Entry, lines: bytes, is_earlier: bool) -> bytes | None:
        kind = self._kinds.get(entry.id)
        if kind == "returned" and is_earlier and key_of(entry) not in self.rows:
            return lines
        # The id of a hand-written entry follows from its words, which may stand in another file on purpose.
        if kind and (blocks.has_written_id(lines) or any(gone.path == path for gone in self._listed)):
            return None if self._goes(path, entry, lines) else lines
        if (facts := self._sources.get(entry.id)) is not None:
            is_offered = bool(facts) and all(self._kinds[fact.id] != "forgotten" for fact in facts)
            if self.entry_goes("turn", path, entry, lines, is_offered):
                return None
            self._kept_turns.add(entry.id)
        elif entry.quote and not is_earlier and self._kinds.get(entry.source) == "forgotten":
            self.left["These memories quote a forgotten turn, and stay unless you forget them too"].add(entry.id)
        elif entry.conversation and not is_earlier and self._said:
            words = _longer_words(entry.text)
            if any(len(words & said) >= _SHARE_OF_WORDS * len(said) for said in self._said):
                self.left["These turns look alike, and stay unless you forget them too"].add(entry.id)
        return lines

    def edit_text(self, path: str, text: str, is_earlier: bool) -> str:
        """A note that quotes a forgotten entry word for word is only named. Its earlier versions are on the list."""
        for entry in self._quotable:
            quote = entry.text.replace("\n", "\r\n") if "\r\n" in text else entry.text
            if quote in text and not is_earlier:
                self.left["These notes quote a forgotten memory, and stay as they are"].add(path)
            elif quote in text and self.goes("history", path, quote):
                text = text.replace(quote, MARK)
        return text

    def prepare(self) -> None:
        # The index only helps a guess here, so its fault must not stop the purge.
        with contextlib.suppress(SoulError):
            Record(self.place).mark_repeats()
        super().prepare()

    def look_further(self) -> None:
        # No later purge is to list a turn again that the person has kept.
        self.erased.sources -= self._kept_turns

    def _goes(self, path: str, entry: Entry, lines: bytes) -> bool:
        kind = self._kinds[entry.id]
        return self.entry_goes(kind, path, entry, lines, offered=kind != "forgotten")


class Follow(Sweep):
    """Takes what a purge or an erase on another machine has listed, from the files and history of this one."""

    def __init__(self, place: Place, news: Erased) -> None:
        self._news = news
        super().__init__(place)

    def takes_forgotten(self, gone: Forgotten) -> bool:
        entry = gone.entry
        # If words were erased from its quote or note, the merge brings the entry without them.
        is_outdated = any(map(self._news.find, (entry.quote, entry.done_note)))
        is_listed = is_outdated or self._was_listed(entry, gone.lines, True)
        return is_listed and self.entry_goes("forgotten", gone.path, entry, gone.lines)

    def edit_entry(self, path: str, entry: Entry, lines: bytes, is_earlier: bool) -> bytes | None:
        if self._was_listed(entry, lines, is_earlier):
            return None if self.entry_goes("entry", path, entry, lines) else lines
        return on_text(lambda text: self.edit_text(path, text, is_earlier), lines)

    def edit_text(self, path: str, text: str, is_earlier: bool) -> str:
        """The merge has dealt with the files themselves. A sentence that still stands in one was written anew."""
        if not is_earlier or not (found := self._news.find(text)):
            return text
        current = (self.writer.history.current(self._news.new_path(path)) or b"").decode(errors="replace")
        standing = set(map(fingerprint, sentences.split(current)))
        found = [span for span in found if fingerprint(text[slice(*span)]) not in standing]
        return sentences.without(text, [span for span in found if self.goes("history", path, text[slice(*span)])])

    def look_further(self) -> None:
        self.ask_about_logs()

    def rename(self) -> None:
        _rename_history(self.place, self._news)

    def _was_listed(self, entry: Entry, lines: bytes, is_earlier: bool) -> bool:
        if blocks.has_written_id(lines):
            return self._news.has_entry(entry)
        return is_earlier and fingerprint(entry.text) in self._news.facts


def follow_other_machines(place: Place, merged: Collection[str]) -> list[str]:
    """Call at the end of a sync, with the paths that it changed. Gives sentences for the person."""
    root, files = place.writer.root, place.writer.entry_files
    paths = sorted(filter(files.holds_entries, {*merged, *files.memory_paths()}))
    followed = _followed(place).read_or_empty().get("erased", [])
    names = [name for name in disk.names_in(root / FOLDER) if name not in followed]
    # Sentences count only once, as they may be written again. An entry's id is never used again.
    everything, news = Erased.read(root), Erased.of_files(root / FOLDER / name for name in names)
    news.ids, news.facts = everything.ids, everything.facts
    present = files.find(files.written_among(news.ids, paths), paths) if news.ids else []
    back = [entry.id for _, entry in present if news.has_entry(entry)]
    told = []
    if names or back:
        Follow(place, news).carry_out()
        _note_followed(place, names)
        told.append(_ERASED_ELSEWHERE if names else f"These erased memories were back, and are gone: {named(back)}.")

    # An entry stands beside its tombstone if one machine changed it while the other took it out.
    for path in paths:
        data = files.read(path)
        tombstones = blocks.tombstone_ids(data)
        beside = (lines for key, lines in (blocks.by_id(data) if tombstones else {}).items() if key in tombstones)
        if changed := [Located(path, entry) for entry in map(blocks.parsed, beside) if entry]:
            carry_out_removal(place.writer, Plan(changed))
            ids = [entry.id for _, entry in changed]
            told.append(
                f"One machine took out what the other changed: {named(ids)}. The changed text is forgotten. "
                "`soul-mcp restore ID` brings it back, and `soul-mcp purge` removes it for good."
            )
    return told


def _followed(place: Place) -> Document:
    """Under "erased", this lists the files of .erased/ whose text is gone from this machine."""
    return Document(place.writer, place.writer.root / ".state" / "git.json")


def _note_followed(place: Place, names: list[str]) -> None:
    followed = _followed(place)
    followed.write({"erased": [*followed.read_or_empty().get("erased", []), *names]})


def _rename_history(place: Place, erased: Erased) -> None:
    history = place.writer.history
    for path in history.paths():
        new_path = erased.new_path(path)
        if new_path != path and not os.path.lexists(place.writer.root / path) and new_path not in history.paths():
            history.rewrite(path, lambda data: data, new_path)
    place.writer.trash.rename(erased.new_path)


def _with_folders(paths: list[str]) -> list[str]:
    """The paths and the folders above them, each folder before what it holds."""
    return sorted({path[: end.start()] for path in paths for end in re.finditer(r"/|\Z", path)})


def _longer_words(text: str) -> set[str]:
    return {word for word in plain_words(text).split() if len(word) > 2}
