"""Pin lists as people type them."""

import pytest

from soul_mcp.exceptions import InvalidArgument
from soul_mcp.store.pins import parse_pins, render_pins

PATHS = ["notes/to do.md", "notes/Ana's #1.md"]


@pytest.mark.parametrize(
    "text",
    [
        render_pins(PATHS),
        '["notes/to do.md", "notes/Ana\'s #1.md",]',
        '// mine\n[\n\t"notes/to do.md", // first\n\t/* "old.md", */ "notes/Ana\'s #1.md" # it\'s second\n]',
        "[“notes/to do.md”, “notes/Ana's #1.md”]",
        "['notes/to do.md', \"notes/Ana's #1.md\"]",
        '[\n"notes/to do.md"\n"notes/Ana\'s #1.md"\n]',
        '\ufeff[\r\n"notes\\to do.md",\r\n"notes\\\\Ana\'s #1.md",\r\n]',
        '- notes/to do.md\n- "notes/Ana\'s #1.md"\n',
    ],
)
def test_a_list_loads_as_it_was_typed(text):
    assert [path.replace("\\", "/") for path in parse_pins(text)] == PATHS


@pytest.mark.parametrize("text", ["", "[]", "// none yet\n"])
def test_an_empty_list(text):
    assert parse_pins(text) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[\n"a.md",\n"b.md" "c.md"]', "line 3"),
        ('{"a": 1}', "not an array"),
        ('["a.md", 7]', "Item 2"),
        (render_pins(map(str, range(101))), "limit is 100"),
    ],
)
def test_a_list_that_would_not_load_is_refused_with_its_fault(text, said):
    with pytest.raises(InvalidArgument, match=said):
        parse_pins(text)
