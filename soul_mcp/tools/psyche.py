"""psyche: the manuals of the self."""

from soul_mcp.tools import manuals
from soul_mcp.tools.table import Tool

TOOL = Tool(
    "psyche",
    "Manuals of your self. Read one before you first edit that part.",
    *(
        manuals.action(f"manuals/psyche/{name}.md", name)
        for name in ("pad", "identity", "knowledge", "skills", "manual")
    ),
)
