"""Turning conversations into facts. A model proposes the facts, and code checks the evidence for each."""
