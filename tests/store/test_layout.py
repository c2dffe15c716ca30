"""What a path says about its file."""

from datetime import date

import pytest

from soul_mcp.store import layout


@pytest.mark.parametrize(
    "path",
    [
        *("MEMORY (conflicted copy).md", "notes/plan (My laptop's conflicted copy 2026-03-14).md", "MEMORY 2.md"),
        *("plan.sync-conflict-20260314-093000-ABCDEFG.md", "plan (SFConflict me 2026-03-14).md", "MEMORY (1).md"),
        *("projects/app-0a1b2c/MEMORY-DESKTOP-4F2K9QL.md", "imports/a-0a1b2c/00001-claude-code 2.md", "SOUL - Copy.md"),
    ],
)
def test_conflict_copies(path):
    assert layout.is_conflict_copy(path)


@pytest.mark.parametrize("path", ["Chapter 2.md", "MEMORY-ideas.md", "Conflict (notes).md", "merge-conflict.md"])
def test_notes_that_only_look_like_conflict_copies(path):
    assert not layout.is_conflict_copy(path)


@pytest.mark.parametrize("project", ["", "app-0a1b2c"])
@pytest.mark.parametrize("for_good", [True, False])
def test_a_file_of_turns_belongs_to_its_project(project, for_good, home):
    path = layout.turns_path(project, date(2026, 3, 14), for_good, home)
    assert layout.split_project(path)[0] == project and layout.holds_entries(path)
