"""What a forget or a restore is going to change, worked out before any file is touched."""

from collections import defaultdict
from dataclasses import dataclass, field

from soul_mcp.memory.lineage import Lineage
from soul_mcp.store import blocks
from soul_mcp.store.entry_files import Located
from soul_mcp.store.trash import Forgotten


@dataclass
class Plan:
    # Every copy of the entries that leave their files or return, starting with those that were named.
    copies: list[Located]
    # By path and id, what an entry is to replace as well from now on.
    links: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    # By path, what a restore puts back.
    returning: dict[str, list[Forgotten]] = field(default_factory=dict)
    revived: list[Located] = field(default_factory=list)
    replaced: list[Located] = field(default_factory=list)

    @property
    def paths(self) -> set[str]:
        return {*(copy.path for copy in self.copies), *self.links}

    def link(self, lineage: Lineage, newer: Located, older: Located) -> None:
        for copy in lineage.copies[newer.entry.id]:
            self.links[copy.path][copy.entry.id].append(older.entry.id)

    def with_links(self, path: str, data: bytes) -> bytes:
        for entry_id, older_ids in self.links.get(path, {}).items():
            data = blocks.also_replacing(data, entry_id, older_ids)
        return data
