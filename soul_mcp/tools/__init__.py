"""The six tools: the envelope, the action table and its thin handlers."""
