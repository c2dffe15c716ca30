"""What the index stores about a record: one row for each of its passages."""

import math
import time
from typing import Any

from soul_mcp.search.index import schema
from soul_mcp.search.judges import NO_MODEL, profile, telling
from soul_mcp.search.results import is_fact
from soul_mcp.search.text import cues, passages, words
from soul_mcp.search.text.passages import Record, name_key
from soul_mcp.store import layout
from soul_mcp.store.entries import Entry, other_fields, split_speaker

# A row's values by the names of their columns.
Row = dict[str, Any]


def rows_of(record: Record, path: str) -> list[Row]:
    """The columns that follow from the record alone. The indexer adds those that say where it stands."""
    entry = record.entry
    is_entry = record.kind == passages.ENTRY
    texts = passages.cut(entry.text)
    speaker = cues.speaker_of(entry.text) if is_entry else ""
    source = _source(record, path)
    of_record = {
        "parts": len(texts),
        "kind": record.kind,
        "source": source,
        "time": entry.when.timestamp() if entry.when else schema.UNDATED,
        "day": entry.when.toordinal() if entry.when else 0,
        "speaker": name_key(speaker),
        "conversation": name_key(entry.conversation),
        "batch": name_key(entry.batch),
        "thread": _thread(entry, path, source) if speaker or (is_entry and entry.conversation) else 0,
        "on_agenda": _on_agenda(entry, source),
        "entry": entry.id,
        "stamp": entry.when.isoformat() if entry.when else "",
        "via": entry.via,
        "tags": "\n".join(" ".join(tag.split()) for tag in entry.tags),
        "fields": " ".join(other_fields(entry)),
    }
    rows: list[Row] = [
        {
            **of_record,
            "text": text,
            "size": len(text),
            "digest": passages.digest(text.encode()),
            "traits": cues.traits(text, number == 0, speaker, entry.origin),
            "label": "",
            "opening": 0,
            "weight": 0,
            "tells": 0,
            "is_judged": False,
        }
        for number, text in enumerate(texts)
    ]
    head = rows[0]
    head["label"] = record.label
    if is_entry:
        head["opening"] = opening_key(entry.text)
        head["weight"] = profile.weight_of(entry, path)
        head["is_judged"] = len(texts) == 1 and profile.is_judged(entry, path)
        if is_fact(entry, path) and not split_speaker(entry.text)[0]:
            head["traits"] |= cues.STATEMENT | cues.FACT
        elif len(texts) == 1 and is_persons_turn(head):
            head["traits"] |= cues.STATEMENT
    return rows


def is_persons_turn(row: Row) -> bool:
    return bool(row["speaker"]) and not row["traits"] & cues.ASSISTANT


def tells(passage: str, vector: Any = None, family: str = NO_MODEL) -> int:
    """The chance that a passage of the person's turn tells something lasting, from 1 to 255."""
    return 1 + round(254 * telling.chance(cues.without_speaker(passage), vector, family))


def opening_key(text: str) -> int:
    return name_key(words.opening_words(text))


def _on_agenda(entry: Entry, source: int) -> float:
    if entry.is_open and source not in (schema.NOTE, schema.JOURNAL):
        return math.inf
    if not entry.when or entry.done or entry.origin or source not in (schema.MEMORY, schema.LEARNED):
        return 0
    return entry.when.timestamp() if entry.stored or entry.when.timestamp() > time.time() else 0


def _source(record: Record, path: str) -> int:
    if record.kind != passages.ENTRY:
        return schema.JOURNAL if record.kind == passages.JOURNAL else schema.NOTE
    if layout.is_expiring(path):
        return schema.RECORD
    if layout.is_import(path):
        return schema.IMPORT
    if record.entry.batch:
        return schema.LEARNED
    return schema.CAPTURE if record.entry.origin == "capture" or layout.is_kept(path) else schema.MEMORY


def _thread(entry: Entry, path: str, source: int) -> int:
    """What all turns of one conversation have in common.

    If they do not name their conversation, that is where they lie and who stored them. Their times then tell one
    conversation of a thread from the next.
    """
    folder = path.rpartition("/")[0]
    if entry.conversation:
        return name_key(f"{folder}\n{source}\n{entry.conversation}")
    if source == schema.IMPORT:
        return name_key(f"{folder}\n{entry.tags}")
    return name_key(f"{path}\n{entry.origin}\n{entry.via}")
