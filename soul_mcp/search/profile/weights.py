"""How much an entry matters whatever the prompt is. The index stores this weight, and the profile reads by it.

The words are judged when an entry is indexed. Its vector gives a second opinion once the model has read it.
"""

from typing import TYPE_CHECKING, Any

from soul_mcp.search.profile import statements
from soul_mcp.search.profile.wording import Kind, read
from soul_mcp.store import layout
from soul_mcp.store.entries import AGENT_MEMORY, Entry

if TYPE_CHECKING:
    from numpy.typing import NDArray


def is_judged(entry: Entry, path: str) -> bool:
    """Whether the entry's weight is left to us. Turns never are, and of imports only an agent's own memory."""
    is_import_or_record = (layout.is_import(path) and AGENT_MEMORY not in entry.tags) or layout.is_record(path)
    return entry.always is None and not (entry.origin or entry.pasted or entry.finding) and not is_import_or_record


def of_entry(entry: Entry, path: str) -> int:
    """0 for an entry that is not in the profile."""
    if entry.always:
        return int(Kind.MARKED)
    return int(_by_words(entry.text) if is_judged(entry, path) else Kind.NONE)


def with_meaning(text: str, vector: "NDArray[Any]", model_family: str) -> int:
    """The weight of a judged entry, once its vector is known."""
    from soul_mcp.search.profile import meaning

    if not statements.is_one_statement(text):
        return int(_by_words(text))
    reading = read(text)
    # The words decide if they say anything, so no entry leaves the profile when its vector arrives.
    if reading.kind or reading.ruled_out:
        return int(reading.kind)
    classifier = meaning.classifier_for(text, vector, model_family)
    return int(classifier.kind_of(text, vector) if classifier else Kind.NONE)


def _by_words(text: str) -> Kind:
    if statements.is_one_statement(text):
        return read(text).kind
    return max((statement.kind for statement in statements.that_matter(text)), default=Kind.NONE)
