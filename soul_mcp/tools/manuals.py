"""The shipped manuals, each known by its `manuals/...` path, and psyche, the tool that has only manuals."""

from functools import cache
from pathlib import Path

from soul_mcp.store.state import Json
from soul_mcp.store.text import read_text
from soul_mcp.tools.inputs import Input
from soul_mcp.tools.table import Action, Tool


@cache
def shipped() -> dict[str, Path]:
    package = Path(__file__).resolve().parent.parent
    # Inside the package in a wheel, beside it in a checkout.
    base = package if (package / "manuals").is_dir() else package.parent
    return {file.relative_to(base).as_posix(): file for file in sorted((base / "manuals").rglob("*.md"))}


def read(path: str) -> str | None:
    """The manual that a link names, whatever its anchor."""
    file = shipped().get(path.partition("#")[0].removeprefix("soul://"))
    return read_text(file) if file else None


def action(path: str, name: str = "manual", help: str = "") -> Action:
    def handler(*_: object) -> Json:
        return {"manual": read_text(shipped()[path]), "manual_path": path}

    return Action(name, Input, handler, help, inert=True, prose=("manual",))


PSYCHE = Tool(
    "psyche",
    "Manuals of your self. Read one before you first edit that part.",
    *(action(f"manuals/psyche/{name}.md", name) for name in ("pad", "identity", "knowledge", "skills", "manual")),
)
