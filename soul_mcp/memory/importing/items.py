"""What an import is given to store."""

from dataclasses import dataclass
from datetime import datetime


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
