"""Reading a JSON file as a stream of records."""

import io
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from soul_mcp.exceptions import SoulError
from soul_mcp.importers import records

from support.exports import (
    CLAUDE,
)


@settings(max_examples=50)
@given(
    st.lists(st.dictionaries(st.text('ab]},"\\é', max_size=9), st.text(max_size=30)), max_size=6), st.integers(3, 40)
)
def test_an_array_reads_the_same_wherever_its_chunks_end(monkeypatch, rows, chunk):
    monkeypatch.setattr(records, "_CHUNK", chunk)
    data = json.dumps(rows, ensure_ascii=False, indent=1).encode()
    assert list(records.records(io.BytesIO(data), "x")) == rows


def test_an_array_cut_anywhere_is_an_error():
    data = json.dumps(CLAUDE).encode()
    for end in range(1, len(data)):
        try:
            list(records.records(io.BytesIO(data[:end]), "x"))
        except SoulError as error:
            assert "cut off" in str(error)
        else:
            raise AssertionError(f"accepted {end} bytes")
