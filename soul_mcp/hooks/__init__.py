"""Answering a host's hook events.

`client` is the `soul-mcp hook` program. It hands the event through `channel` to the `listener` of a running server,
or else answers by itself. Either way, `protocols` reads the JSON as an `event`, and `answer` turns that into text.

`client`, `options` and `channel` run before every prompt, so they import only what Python has loaded anyway or what
is built into it. For the same reason this file imports nothing.
"""
