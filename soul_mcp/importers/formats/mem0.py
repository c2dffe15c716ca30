"""mem0's JSON, as its `get_all` gives it, and the export of its OpenMemory server."""

from collections.abc import Iterator

from soul_mcp.importers.base import Content, Reader, Record, Skip, moment, sequence, string
from soul_mcp.importers.sources import File
from soul_mcp.memory.importing import Document, Item


class Mem0(Reader):
    format = "mem0"
    has_accounts = True

    @staticmethod
    def recognises(record: Record) -> bool:
        if isinstance(record.get("memory"), str):
            return not record.keys().isdisjoint(("id", "user_id", "created_at", "hash"))
        return {"id", "content", "state", "created_at"} <= record.keys()

    @staticmethod
    def account(record: Record, file: File) -> str:
        return string(record.get("user_id"))

    def read(self, record: Record) -> Iterator[Content]:
        text, memory_id = string(record.get("memory") or record.get("content")), string(record.get("id"))
        when = moment(record.get("updated_at")) or moment(record.get("created_at"))
        item = Item(text, memory_id, when, tuple(map(string, sequence(record.get("categories")))), via=self.format)
        if record.get("state") not in (None, "active"):
            yield Skip("deleted, paused or archived memories")
        elif not text:
            yield Skip("memories without text")
        else:
            # mem0 rewrites a memory under the same id, so a later export holds its next version.
            yield Document(memory_id, text, [item]) if memory_id else item
