"""files: exact edits of the home's markdown, for hosts without a shell."""

from typing import Annotated

from pydantic import AfterValidator, Field

from soul_mcp import limits
from soul_mcp.app import Services
from soul_mcp.exceptions import NotAllowed, NotFound
from soul_mcp.store import layout
from soul_mcp.store.history import version_of
from soul_mcp.store.notes import Saved
from soul_mcp.store.state import Json
from soul_mcp.tools import manuals
from soul_mcp.tools.inputs import Input, Name, Offset, string
from soul_mcp.tools.replies import list_page, present, text_page
from soul_mcp.tools.table import Action, Tool


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character, which would make the file binary; remove it")
    return text


Text = Annotated[str, string(limits.TEXT_CHARS, blank=True), AfterValidator(_no_nul)]


class Folder(Input):
    path: Annotated[str, string(limits.PATH_CHARS, blank=True)] | None = None
    offset: Offset | None = None


class File(Input):
    path: Name


class Page(File):
    offset: Offset | None = None


class Write(File):
    text: Text
    version: Name | None = None


class Replace(File):
    old: Annotated[str, Field(min_length=1), string(limits.TEXT_CHARS, blank=True)]
    new: Text


class Restore(File):
    version: Name


def list_files(services: Services, input: Folder) -> Json:
    folder = (input.path or "").rstrip("/") + "/"
    shipped = [path for path in manuals.shipped() if path.startswith(folder)]
    try:
        own = services.notes.names(input.path or "")
    except NotFound:
        if not shipped:
            raise
        own = []
    return list_page("files", sorted({*own, *shipped}), input.offset)


def read(services: Services, input: Page) -> Json:
    manual = manuals.read(input.path)
    text, version = services.notes.read(input.path) if manual is None else (manual, version_of(manual.encode()))
    page = text_page(text, input.offset)
    # Only the last page has the version, so that nobody overwrites a file having seen just its start.
    return page if "next_offset" in page else {**page, "version": version}


def write(services: Services, input: Write) -> Json:
    return _saved(services, input.path, services.notes.write(_own(input.path), input.text, input.version))


def replace(services: Services, input: Replace) -> Json:
    return _saved(services, input.path, services.notes.replace(_own(input.path), input.old, input.new))


def delete(services: Services, input: File) -> Json:
    services.notes.delete(_own(input.path))
    return {}


def history(services: Services, input: Page) -> Json:
    versions = [
        {"version": saved.version, "when": saved.when.astimezone().isoformat(timespec="seconds")}
        for saved in services.notes.history(input.path)
    ]
    return list_page("versions", versions, input.offset)


def restore(services: Services, input: Restore) -> Json:
    return _saved(services, input.path, services.notes.restore(_own(input.path), input.version))


def _own(path: str) -> str:
    if manuals.read(path) is not None:
        raise NotAllowed(f"path {path!r} is one of the server's manuals. Keep your own notes under knowledge/.")
    return path


def _saved(services: Services, path: str, saved: Saved) -> Json:
    result = present(version=saved.version, secrets_masked=saved.secrets_masked)
    if services.home.project and path in (layout.PAD, layout.PINS):
        own = services.home.relative(services.home.workdir / path)
        result["message"] = f"Saved, but {path} is used only outside projects. This project's own is {own}."
    return result


TOOL = Tool(
    "files",
    "Edit your home's markdown (SOUL.md, Pad, knowledge/) by relative paths.",
    Action("list", Folder, list_files),
    Action("read", Page, read),
    Action("write", Write, write, "to overwrite, give the version from read", writes=True),
    Action("replace", Replace, replace, "old must occur exactly once", writes=True),
    Action("delete", File, delete, writes=True),
    Action("history", Page, history),
    Action("restore", Restore, restore, "undo, by history's version", writes=True),
    destructive=True,
)
