"""Pin every dependency in pyproject.toml: python scripts/lock.py [options of `uv pip compile`, such as --upgrade].

The pins are uv constraints, so `uv run`, `make test` and the Desktop bundle all get the same versions. uv's own
uv.lock is not committed, because it holds the address of whichever package index made it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import tomlkit

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
OLDEST_PYTHON = "3.11"


def main() -> None:
    document = tomlkit.parse(PYPROJECT.read_bytes())
    settings = document["tool"]["uv"]
    with tempfile.TemporaryDirectory() as folder:
        # uv keeps the versions that it finds in its output file wherever they still fit.
        pins = Path(folder, "pins.txt")
        pins.write_text("\n".join(settings["constraint-dependencies"]), encoding="utf-8")
        settings["constraint-dependencies"] = []
        Path(folder, "pyproject.toml").write_text(tomlkit.dumps(document), encoding="utf-8")
        command = ["uv", "pip", "compile", "pyproject.toml", "--group", "dev", "--output-file", pins.name]
        options = ["--quiet", "--universal", "--python-version", OLDEST_PYTHON, "--no-header", "--no-annotate"]
        subprocess.run([*command, *options, *sys.argv[1:]], cwd=folder, check=True)
        lines = pins.read_text(encoding="utf-8").splitlines()
    settings["constraint-dependencies"] = tomlkit.item(lines).multiline(True)
    PYPROJECT.write_bytes(tomlkit.dumps(document).encode())


if __name__ == "__main__":
    main()
