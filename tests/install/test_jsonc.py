"""Editing JSON that has comments."""

import json

from hypothesis import given
from hypothesis import strategies as st

from soul_mcp.install import jsonc

VALUES = st.recursive(
    st.none() | st.integers(2, 4) | st.sampled_from(["", "//", '"/*', "é\n"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES, max_size=3)
GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", " // c, ]\n", "/* c */", "/* // */ ", "\n  // c\n  "])


@given(OBJECTS, OBJECTS, st.data())
def test_any_commented_json_can_be_edited_into_any_other(old, new, data):
    def gap():
        return data.draw(GAPS)

    def write(value):
        if not isinstance(value, dict | list):
            return json.dumps(value)
        is_object = isinstance(value, dict)
        items = [f'"{key}"{gap()}:{gap()}{write(value[key])}' for key in value] if is_object else map(write, value)
        inside = ",".join(gap() + item + gap() for item in items)
        inside += ("," if value and data.draw(st.booleans()) else "") + gap()
        return f"{{{inside}}}" if is_object else f"[{inside}]"

    text = gap() + write(old) + gap()
    assert jsonc.loads(text) == old
    assert jsonc.edited(text, old) == text
    assert jsonc.loads(jsonc.edited(text, new)) == new
    assert json.loads(jsonc.edited(json.dumps(old, indent=2), new)) == new
