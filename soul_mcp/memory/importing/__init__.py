"""The rules of an import: what is new, what a newer version replaces, and where it is written."""

from soul_mcp.memory.importing.service import Batch, Document, Import, Imported, Item

__all__ = ["Batch", "Document", "Import", "Imported", "Item"]
