"""Homes written entry by entry, a look inside the index, and the real embedding model."""

import contextlib
import functools
import os
import sqlite3
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from soul_mcp.config import DEFAULT_EMBEDDING_MODEL
from soul_mcp.search.embedding.model import ModelSource
from soul_mcp.store import entries

from support.harness import put

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


def entry(entry_id, text, minutes=0, **fields):
    """An entry dated so many minutes after `NOON`."""
    return entries.Entry(entry_id, text, fields.pop("when", NOON + timedelta(minutes=minutes)), **fields)


def put_entries(file, *written):
    return put(file, b"\n".join(map(entries.render, written)))


def index_rows(app, query):
    with contextlib.closing(sqlite3.connect(app.search.status(None).index_path)) as db:
        return db.execute(query).fetchall()


def files_holding(folder, word):
    return [file.name for file in folder.rglob("*") if file.is_file() and word.encode() in file.read_bytes().lower()]


@functools.cache
def english_model():
    """The folder of the default model, which is downloaded once. Without it the test is skipped, except in CI."""
    with tempfile.TemporaryDirectory() as cache:
        source = ModelSource(DEFAULT_EMBEDDING_MODEL, Path(cache))
        if not source.fetch(wait=300):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(source.problem or "The model did not arrive.")
    return source.folder
