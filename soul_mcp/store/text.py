"""Reading files as text."""

import contextlib
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotText, SoulMemoryError
from soul_mcp.store import disk

PROSE = ""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.S | re.M)
# A name of up to four words, and all the lines after it that are indented, blank or items of a list.
_FIELD = re.compile(
    r"""^(?P<name>["']?\w[\w.-]*+(?: [\w.-]++){0,3}["']?) ?:(?!//|\d\d\b)(?P<value>.*(?:\n(?:[ \t-].*|(?=\n)))*)""",
    re.M,
)
# YAML takes time with the square of the depth of brackets.
_MOST_BRACKETS = 200


@contextlib.contextmanager
def storage_errors(doing: str, path: Path) -> Iterator[None]:
    """Turn an OSError into an error of ours that names the file. `doing` is a verb, such as "read"."""
    try:
        yield
    except OSError as error:
        raise SoulMemoryError(
            f"Could not {doing} {path}: {error.strerror or error}. Nothing was changed. "
            "Check the path, its permissions and the free space, then try again."
        ) from error


def read_bytes(path: Path, limit: int = limits.NOTE_BYTES) -> bytes | None:
    """A regular file's content, or None if there is no such file."""
    with storage_errors("read", path):
        try:
            info = path.stat()
            if not stat.S_ISREG(info.st_mode):
                raise NotText(f"{path} is not a regular file. Name a text file instead.")
            limits.check(str(path), info.st_size, limit, "bytes")
            return disk.retry_while_busy(path.read_bytes)
        except (FileNotFoundError, NotADirectoryError):
            return None


def read_entry_file(path: Path) -> bytes:
    """As `read_bytes`, with the higher limit for files of entries. A missing file reads as empty."""
    return read_bytes(path, limits.ENTRY_FILE_BYTES) or b""


def is_unicode(text: str) -> bool:
    """False for half a surrogate pair, which JSON can spell and UTF-8 cannot."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def is_text(data: bytes) -> bool:
    try:
        return b"\0" not in data and (data.isascii() or bool(data.decode()))
    except UnicodeDecodeError:
        return False


def ascii_of(data: bytes) -> bytes:
    """Without its NUL bytes and byte-order mark, a file that was saved as UTF-16 still shows its ids and marks."""
    return data.replace(b"\0", b"").lstrip(b"\xff\xfe")


def decode(data: bytes, name: object) -> str:
    """UTF-8 text with plain line ends and no byte-order mark."""
    if b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return plain_newlines(data.decode("utf-8-sig"))
    raise NotText(f"{name} is not UTF-8 text. Save it as UTF-8, with no NUL character; until then it is left alone.")


def plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = limits.NOTE_BYTES) -> str:
    """A missing file reads as empty."""
    return decode(read_bytes(path, limit) or b"", path)


def well_formed(text: str) -> str:
    """`text` with surrogate pairs joined and lone surrogates replaced, so that it can be encoded as UTF-8.

    The escapes of JSON and YAML can produce both.
    """
    return text if is_unicode(text) else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def front_matter(text: str) -> tuple[dict[str, str | list[str]], str]:
    """The fields, by their names in lower case, and the body.

    Fields are read one by one, so a line that is not YAML spoils no other. Such lines are the field PROSE.
    """
    block = _FRONT_MATTER.match(text[: limits.FRONT_MATTER_CHARS])
    if not block:
        return {}, text
    fields: dict[str, str | list[str]] = {}

    def take(field: re.Match[str]) -> str:
        name = field["name"].strip("\"' ").lower()
        if name in fields:
            return field[0]
        fields[name] = _value(field["value"])
        return ""

    if prose := _FIELD.sub(take, block[1]).strip():
        fields[PROSE] = prose
    return fields, text[block.end() :]


def _value(raw: str) -> str | list[str]:
    """A list or a mapping gives all the texts in it, however deep."""
    needs_yaml = raw.lstrip().startswith(tuple("\"'[{|>-"))
    if needs_yaml and raw.count("[") + raw.count("{") <= _MOST_BRACKETS:
        import yaml

        # Events are read, and no objects built, so that anchors cannot multiply the text.
        with contextlib.suppress(yaml.YAMLError, ValueError, OverflowError):
            events = list(yaml.parse(f"name: {raw}", yaml.BaseLoader))
            _name, *texts = (event.value for event in events if isinstance(event, yaml.ScalarEvent))
            texts = [well_formed(text).replace("\0", "").strip() for text in texts]
            is_nested = sum(isinstance(event, yaml.CollectionStartEvent) for event in events) > 1
            return texts if is_nested else " ".join(texts)
    return " ".join(raw.split())
