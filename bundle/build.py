"""Build the Claude Desktop bundle: python bundle/build.py [FOLDER], by default into dist/."""

import json
import sys
import zipfile
from pathlib import Path

import tomlkit

ROOT = Path(__file__).resolve().parent.parent


def contents() -> dict[str, bytes]:
    sources = [ROOT / "README.md", ROOT / "LICENSE", *(ROOT / "soul_mcp").rglob("*"), *(ROOT / "manuals").rglob("*")]
    files = {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for path in sources
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(ROOT).parts)
    }
    pyproject = tomlkit.parse((ROOT / "pyproject.toml").read_bytes())
    # uv would install the development tools on the user's machine.
    del pyproject["dependency-groups"]
    # One bundle serves every machine, and older Macs have no onnxruntime for a later Python.
    pyproject["project"]["requires-python"] = ">=3.11,<3.14"
    project = pyproject.unwrap()["project"]
    manifest = json.loads((ROOT / "bundle" / "manifest.json").read_bytes())
    manifest |= {key: project[key] for key in ("version", "description", "license")}
    return files | {
        "manifest.json": json.dumps(manifest, indent=2).encode(),
        "pyproject.toml": tomlkit.dumps(pyproject).encode(),
        "server.py": (ROOT / "bundle" / "server.py").read_bytes(),
    }


def build(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / "soul-mcp.mcpb"
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in sorted(contents().items()):
            # ZipInfo's fixed date makes the same sources give the same bytes.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return target


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist"))
