"""What the agent carries into a conversation, and the journal that it leaves behind."""
