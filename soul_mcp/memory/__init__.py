"""Remember, recall and ask: one engine for the tools, the command line and SoulAgent."""
