"""server-memory's knowledge graph. Each observation or relation becomes a sentence that stands alone."""

from collections.abc import Iterator

from soul_mcp.importers.base import Content, Reader, Record, Skip, moment, sequence, string
from soul_mcp.memory.importing import Item


class ServerMemory(Reader):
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
