"""Every stated limit, and the means to keep a reply under its own."""

import json

from soul_mcp.exceptions import TooLarge

MIB = 1024 * 1024

TEXT_CHARS = 10_000_000
QUERY_CHARS = 20_000
SUMMARY_CHARS = 100_000
TAGS = 32
TAG_CHARS = 100
HITS = 100
CHANGES = 200
FACT_CHARS = 4_000
QUOTE_CHARS = 2_000
DEFAULT_HITS = 10
# A text that is only shown beside another is cut to this.
GLIMPSE_CHARS = 400
PATH_CHARS = 1_000
PATH_DEPTH = 32
NOTE_BYTES = 48 * MIB
ENTRY_FILE_BYTES = 1024 * MIB
FRONT_MATTER_CHARS = 20_000
PINS = 100
PIN_BYTES = 1 * MIB
REQUEST_BYTES = 64 * MIB
ARCHIVE_BYTES = 8192 * MIB
ARCHIVE_FILES = 500_000
ARCHIVE_DEPTH = 3
ARCHIVE_RATIO = 500
IMPORT_RECORD_CHARS = 64_000_000
RESULT_CHARS = 30_000
# What a handler may fill. The rest is for its other fields and a notification riding along.
BODY_CHARS = 23_000

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def check(what: str, size: int, limit: int, unit: str = "characters") -> None:
    if size > limit:
        raise TooLarge(f"{what} has {size:,} {unit}; the limit is {limit:,}. Split or shorten it.")


def to_json(value: object) -> str:
    return _ENCODER.encode(value)


def size(value: object) -> int:
    """The characters that `value` takes as JSON."""
    return len(to_json(value))


def fit(text: str, budget: int) -> str:
    """A start of `text` that takes at most `budget` characters inside a JSON string."""
    text = text[: max(budget, 0)]
    while text and (taken := size(text) - 2) > budget:
        text = text[: len(text) * budget // taken]
    return text


def clip(text: str, budget: int) -> str:
    """As `fit`, with an ellipsis where text was cut."""
    return text if fit(text, budget) == text else fit(text, budget - 1) + "…"


def host_length(text: str) -> int:
    """The length as hosts count it: to JavaScript an emoji is two characters."""
    return len(text.encode("utf-16-le", "replace")) // 2
