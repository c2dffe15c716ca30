"""The five tools: the envelope, the action table and its thin handlers."""
