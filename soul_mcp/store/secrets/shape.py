"""How one kind of credential is found."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Shape(NamedTuple):
    """`pattern` is verbose, and its group `secret` is what is masked if `is_secret` agrees.

    It is compiled and run only on a text that holds one of `clues`, which are in lower case. It must take no more
    than linear time, so its repeats are bounded or possessive.
    """

    clues: tuple[str, ...]
    pattern: str
    is_secret: Callable[[re.Match[str]], bool]
