"""What Claude Desktop starts. Its chats belong to no checkout."""

from soul_mcp.__main__ import main

main(["serve", "--project", "none"])
