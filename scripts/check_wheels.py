"""Check that every platform that the README names can install the dependencies without a compiler."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"

# uv's name for the platform, its markers, the oldest macOS that it stands for, and its oldest and newest Python.
PLATFORMS = [
    ("x86_64-manylinux_2_28", ("linux", "x86_64", "6.1.0"), "", ("3.11", "3.14")),
    ("aarch64-manylinux_2_28", ("linux", "aarch64", "6.1.0"), "", ("3.11", "3.14")),
    ("x86_64-pc-windows-msvc", ("win32", "AMD64", "11"), "", ("3.11", "3.14")),
    ("aarch64-apple-darwin", ("darwin", "arm64", "23.6.0"), "14.0", ("3.11", "3.14")),
    ("aarch64-apple-darwin", ("darwin", "arm64", "22.6.0"), "13.0", ("3.11", "3.13")),
    ("x86_64-apple-darwin", ("darwin", "x86_64", "22.6.0"), "13.0", ("3.11", "3.13")),
]


def applying(requirements: list[str], markers: dict[str, str]) -> str:
    """The requirements that hold under these markers. uv cannot be told a kernel's release, so this is done here."""
    parsed = map(Requirement, requirements)
    return "\n".join(f"{one.name}{one.specifier}" for one in parsed if not one.marker or one.marker.evaluate(markers))


def main() -> None:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))
    failed = False
    for platform, (system, machine, release), macos, pythons in PLATFORMS:
        for python in pythons:
            markers = {"sys_platform": system, "platform_machine": machine, "platform_release": release}
            markers |= {"python_version": python, "python_full_version": f"{python}.0"}
            with tempfile.TemporaryDirectory() as folder:
                for name, requirements in (
                    ("wanted.txt", project["project"]["dependencies"]),
                    ("pins.txt", project["tool"]["uv"]["constraint-dependencies"]),
                ):
                    Path(folder, name).write_text(applying(requirements, markers), encoding="utf-8")
                command = ["uv", "pip", "compile", "wanted.txt", "-c", "pins.txt", "--quiet", "--only-binary", ":all:"]
                target = ["--python", sys.executable, "--python-platform", platform, "--python-version", python]
                environment = os.environ | ({"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {})
                done = subprocess.run([*command, *target], cwd=folder, env=environment, stdout=subprocess.DEVNULL)
            print("no wheels:" if done.returncode else "ok:", platform, macos, f"Python {python}")
            failed |= bool(done.returncode)
    sys.exit(failed)


if __name__ == "__main__":
    main()
