"""Reading files as text."""

import contextlib
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from soul_mcp import limits
from soul_mcp.exceptions import NotText, SoulMemoryError
from soul_mcp.store import disk

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.S | re.M)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n(?:[ \t-].*|(?=\n)))*)", re.M)


@contextlib.contextmanager
def storage_errors(doing: str, path: Path) -> Iterator[None]:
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
            return disk.patiently(path.read_bytes)
        except (FileNotFoundError, NotADirectoryError):
            return None


def read_entry_file(path: Path) -> bytes:
    """Under the limit for files of entries. A missing file reads as empty."""
    return read_bytes(path, limits.ENTRY_FILE_BYTES) or b""


def is_unicode(text: str) -> bool:
    """False for half a surrogate pair, which JSON can spell and UTF-8 cannot."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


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


def front_matter(text: str) -> tuple[dict[str, str | list[str]], str]:
    """The fields and the body. Fields are read one by one, so a line that is not YAML spoils no other."""
    match = _FRONT_MATTER.match(text[: limits.FRONT_MATTER_CHARS])
    if not match:
        return {}, text
    return {key.lower(): _value(raw) for key, raw in _FIELD.findall(match[1])}, text[match.end() :]


def _value(raw: str) -> str | list[str]:
    if raw.lstrip().startswith(tuple("\"'[|>-")):
        import yaml

        with contextlib.suppress(yaml.YAMLError, RecursionError):
            value = yaml.load(f"value:{raw}", yaml.BaseLoader)["value"]
            if isinstance(value, str):
                return value.strip()
            if isinstance(value, list):
                return [item for item in value if isinstance(item, str)]
    return " ".join(raw.split())
