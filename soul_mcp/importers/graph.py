"""server-memory's knowledge graph. One item per observation or relation, each a sentence that stands alone."""

from collections.abc import Iterator

from soul_mcp.importers.base import Item, Record, Skip, moment, sequence, string


def server_memory(row: Record) -> Iterator[Item | Skip]:
    when = moment(row.get("createdAt") or row.get("created_at"))
    if row.get("type") == "relation":
        words = [string(row.get("from")), string(row.get("relationType")).replace("_", " "), string(row.get("to"))]
        yield Item(" ".join(words), "", when) if all(words) else Skip("incomplete relations")
        return
    name, kind = string(row.get("name")), string(row.get("entityType"))
    subject = f"{name} ({kind})" if name and kind else name or kind or "Unnamed"
    observations = sequence(row.get("observations")) or list(filter(None, [string(row.get("observations"))]))
    if not observations:
        yield Item(subject, "", when) if name else Skip("entities without a name")
    for observation in map(string, observations):
        yield Item(f"{subject}: {observation}", "", when) if observation else Skip("observations without text")
