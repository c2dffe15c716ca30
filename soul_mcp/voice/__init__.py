"""The inner voice: inquiries, and the flow that consults past selves."""
