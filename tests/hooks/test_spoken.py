import pytest

from soul_mcp.hooks.event import typed_words


@pytest.mark.parametrize(
    ("message", "typed"),
    [
        ("Fix the roof.", "Fix the roof."),
        ("<task-notification>\n<status>completed</status>\n</task-notification>\nRead the output file.", ""),
        ("<system-reminder>\n<task-notification>Done</task-notification>\n</system-reminder>", ""),
        ("<hook_context>A wake.</hook_context>\n\nFix it.\n<hook_context>A fact.</hook_context>", "Fix it."),
        ("<ide_opened_file>a.py</ide_opened_file>\nFix it.", "Fix it."),
        ("<timestamp>Monday</timestamp>\n<user_query>\nFix it.\n</user_query>", "Fix it."),
        ("<command-name>/plan</command-name>\n<command-args>the roof</command-args>", "/plan the roof"),
        ("/compact", ""),
        ("<div> hides <user_query>this</user_query>. Why?", "<div> hides <user_query>this</user_query>. Why?"),
        ("<command-name>/clear</command-name>\n<command-args></command-args>", ""),
        ("<local-command-stdout>Done.</local-command-stdout>", ""),
        ("[Request interrupted by user]", ""),
    ],
)
def test_only_what_was_typed_is_left(message, typed):
    assert typed_words(message) == typed


@pytest.mark.parametrize(
    "message",
    [
        "Why is <task-notification> taken for a prompt?",
        "<div>Centre this</div>",
        "Parse this:\n<timestamp>2026-01-01</timestamp>\nand say what day it is.",
    ],
)
def test_markup_that_a_person_types_stays(message):
    assert typed_words(message) == message
