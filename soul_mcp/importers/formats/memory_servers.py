"""What other memory servers store: mem0 and server-memory."""

from collections.abc import Iterator

from soul_mcp.importers.base import Content, Reader, Record, Skip, moment, sequence, string
from soul_mcp.importers.sources import File
from soul_mcp.memory.importing import Document, Item


class Mem0(Reader):
    """mem0's JSON, as its `get_all` gives it, and the export of its OpenMemory server."""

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


class ServerMemory(Reader):
    """server-memory's knowledge graph. Each observation or relation becomes a sentence that stands alone."""

    format = "server-memory"

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in ("entity", "relation")

    def read(self, record: Record) -> Iterator[Content]:
        when = moment(record.get("createdAt") or record.get("created_at"))
        for sentence in _relation(record) if record["type"] == "relation" else _observations(record):
            yield Item(sentence, "", when, via=self.format) if isinstance(sentence, str) else sentence


def _relation(row: Record) -> Iterator[str | Skip]:
    words = [string(row.get("from")), string(row.get("relationType")).replace("_", " "), string(row.get("to"))]
    yield " ".join(words) if all(words) else Skip("incomplete relations")


def _observations(row: Record) -> Iterator[str | Skip]:
    name, kind = string(row.get("name")), string(row.get("entityType"))
    subject = f"{name} ({kind})" if name and kind else name or kind or "Unnamed"
    observations = sequence(row.get("observations")) or list(filter(None, [string(row.get("observations"))]))
    if not observations:
        yield subject if name else Skip("entities without a name")
    for observation in map(string, observations):
        yield f"{subject}: {observation}" if observation else Skip("observations without text")
