"""Masking credentials, and nothing else.

`tokens` knows the credentials that their own shape gives away, `settings` those that a setting or an address names, and
`passwords` those in sentences and commands. All ask `values` whether what they found is only a name or a
placeholder.
"""

import re
from functools import partial

from soul_mcp.store.secrets import passwords, settings, tokens
from soul_mcp.store.secrets.values import Shape

MASK = "[secret masked]"

_NAMED_SHAPES = (*settings.SHAPES, *passwords.SHAPES)
_SHAPES = (*tokens.SHAPES, *_NAMED_SHAPES)
# Most texts have no word as long as the shortest token, and need not be searched for any.
_LONG_WORD = re.compile(r"(?<!\S)\S{16}", re.ASCII)


def mask(text: str, spared: str = "") -> tuple[str, int]:
    """The text without its credentials, and how many there were. Those that `spared` holds too are left."""
    count = 0

    def hide(shape: Shape, match: re.Match[str]) -> str:
        nonlocal count
        if match[0] in spared or not shape.is_secret(match):
            return match[0]
        count += 1
        start, end = match.span("secret")
        return match.string[match.start() : start] + MASK + match.string[end : match.end()]

    lower = text.lower()
    for shape in _SHAPES if _LONG_WORD.search(text) else _NAMED_SHAPES:
        for clue in shape.clues:
            if clue in lower:
                text = re.sub(shape.pattern, partial(hide, shape), text, flags=re.ASCII | re.VERBOSE)
                break
    return text, count


def masked(text: str) -> str:
    return mask(text)[0]
