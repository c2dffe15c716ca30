"""The formats that can be imported. A new JSON format is a subclass of `Reader`, and a place in `READERS`."""

from soul_mcp.importers.base import Reader, Record
from soul_mcp.importers.formats.chatgpt import ChatGpt
from soul_mcp.importers.formats.claude import ClaudeChats, ClaudeMemories, ClaudeProjects
from soul_mcp.importers.formats.claude_code import ClaudeCode
from soul_mcp.importers.formats.codex import Codex
from soul_mcp.importers.formats.cursor import Cursor
from soul_mcp.importers.formats.gemini import Gemini
from soul_mcp.importers.formats.memory_servers import Mem0, ServerMemory

# The first that recognises a record reads it.
READERS = (ChatGpt, ClaudeChats, ServerMemory, ClaudeCode, Codex, Gemini, Cursor, ClaudeMemories, ClaudeProjects, Mem0)


def reader_of(record: Record) -> type[Reader] | None:
    return next((reader for reader in READERS if reader.recognises(record)), None)
