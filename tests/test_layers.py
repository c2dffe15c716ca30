"""The boundaries that docs/architecture.md draws."""

import ast
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.harness import ROOT

PACKAGE = ROOT / "soul_mcp"
WAYS_IN = {"cli", "server", "agent", "ui", "hooks", "install", "importers", "listening", "__init__", "__main__"}
LAYERS = [
    {"config", "exceptions", "lazy", "limits", "wording"},
    {"store", "providers"},
    {"search"},
    {"memory"},
    {"context"},
    {"jobs"},
    {"voice", "learning", "sync"},
    {"app"},
    {"tools"},
    WAYS_IN,
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


@dataclass
class Module:
    file: Path
    tree: ast.Module

    @property
    def name(self):
        return self.file.relative_to(PACKAGE).as_posix()

    @property
    def package(self):
        return self.name.partition("/")[0].removesuffix(".py")

    def imports(self):
        """Each imported name, as the parts of its dotted path."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, "imports are absolute"
                yield from ([*node.module.split("."), alias.name] for alias in node.names)

    def calls(self):
        return {ast.unparse(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}


def parsed(folder):
    return [Module(file, ast.parse(file.read_bytes())) for file in folder.rglob("*.py")]


@pytest.fixture(scope="module")
def modules():
    found = parsed(PACKAGE)
    assert {module.package for module in found} == LEVEL.keys()
    return found


def test_no_module_imports_a_higher_layer(modules):
    for module in modules:
        for names in module.imports():
            if names[0] == "soul_mcp" and len(names) > 1:
                assert LEVEL.get(names[1], 0) <= LEVEL[module.package], f"{module.name} imports {'.'.join(names)}"


@pytest.mark.parametrize(
    ("library", "package"),
    [
        ("mcp", "server"),
        ("numpy", "search"),
        ("onnxruntime", "search"),
        ("anthropic", "providers"),
        ("openai", "providers"),
        ("sqlite3", "search"),
    ],
)
def test_a_library_is_confined_to_one_package(modules, library, package):
    assert {module.package for module in modules if any(names[0] == library for names in module.imports())} == {package}


def test_search_is_used_through_its_interface_alone(modules):
    from soul_mcp import search

    for module in modules:
        for names in module.imports():
            if module.package != "search" and names[:2] == ["soul_mcp", "search"] and names[2:]:
                assert names[2] in search.__all__, f"{module.name} imports {'.'.join(names)}"


def test_only_app_builds_the_services_of_a_home(modules):
    builders = {"Home", "Home.open", "Notes", "Memory", "Context", "Voice", "Learning", "Search.of_home"}
    building = {
        module.name for module in modules if module.package in {*WAYS_IN, "tools"} and module.calls() & builders
    }
    assert not building
    assert next(module for module in modules if module.name == "app.py").calls() >= {"Memory", "Context", "Voice"}


def test_files_are_renamed_and_deleted_in_one_place(modules):
    """`store/disk.py` waits for a file that another program has open, as Windows requires."""
    unguarded = ("os.replace", "os.rename", "os.remove", ".unlink", "shutil.rmtree", "shutil.move")
    found = {module.name for module in modules if any(call.endswith(unguarded) for call in module.calls())}
    assert found == {"store/disk.py"}


def test_only_config_reads_the_environment(modules):
    def reads(tree):
        return any(isinstance(node, ast.Attribute) and node.attr in ("environ", "getenv") for node in ast.walk(tree))

    # A hook that a running server answers has no time to import config.
    quick_hook = {"hooks/options.py", "hooks/channel.py"}
    assert {module.name for module in modules if reads(module.tree)} - quick_hook == {"config.py"}


def test_no_test_imports_another():
    for module in parsed(ROOT / "tests"):
        assert not [names for names in module.imports() if any(name.startswith("test_") for name in names)], module.file
