"""What Claude Desktop starts. Its chats belong to no checkout."""

from soul_mcp.cli.main import run

run(["serve", "--project", "none"])
