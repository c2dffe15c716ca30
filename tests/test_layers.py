"""Imports go one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "soul_mcp"
LAYERS = [
    {"config", "exceptions", "lazy", "limits", "wording"},
    {"store", "providers"},
    {"search"},
    {"memory"},
    {"context"},
    {"voice"},
    {"app"},
    {"tools"},
    {"cli", "server", "agent", "ui", "hooks", "install", "importers", "listening", "__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.fixture(scope="module")
def modules():
    found = [
        (file, file.relative_to(PACKAGE).parts[0].removesuffix(".py"), ast.parse(file.read_bytes()))
        for file in PACKAGE.rglob("*.py")
    ]
    assert {part for _, part, _ in found} == LEVEL.keys()
    return found


def test_no_module_imports_a_higher_layer(modules):
    for file, part, tree in modules:
        for names in imported(tree):
            if names[0] == "soul_mcp" and len(names) > 1:
                assert LEVEL.get(names[1], 0) <= LEVEL[part], f"{file} imports {'.'.join(names)}"


def test_only_the_server_imports_mcp(modules):
    assert {part for _, part, tree in modules if any(names[0] == "mcp" for names in imported(tree))} == {"server"}


def test_only_config_reads_the_environment(modules):
    def reads(tree):
        return any(isinstance(node, ast.Attribute) and node.attr in ("environ", "getenv") for node in ast.walk(tree))

    assert {part for _, part, tree in modules if reads(tree)} == {"config"}
