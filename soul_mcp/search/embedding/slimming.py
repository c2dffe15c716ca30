"""A smaller copy of a large tokenizer, which gives the same tokens.

A BPE tokenizer may list every way to join two pieces into a token, but only one of them can ever be used: the one that
ends the joining of that token's own characters. Without the others, the multilingual model takes 60 MB less memory.
"""

import contextlib
import json
import math
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from soul_mcp.store import disk
from soul_mcp.store.entries import stable_id

# A smaller tokenizer is not worth the seconds that this takes.
_LARGE_BYTES = 10_000_000

Merge = tuple[str, str]


def is_due(tokenizer: Path, cache: Path) -> bool:
    return tokenizer.is_file() and tokenizer.stat().st_size > _LARGE_BYTES and not _copy_of(tokenizer, cache).exists()


def best_copy(tokenizer: Path, cache: Path) -> Path:
    copy = _copy_of(tokenizer, cache)
    return copy if copy.is_file() and copy.stat().st_size else tokenizer


def slim(tokenizer: Path, cache: Path) -> None:
    """Have a short-lived process write the copy. Done here, it would leave this one 40 MB larger for good."""
    line = [sys.executable, "-P", "-m", __name__, str(tokenizer), str(cache)]
    with contextlib.suppress(OSError):
        subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True)


def write_copy(tokenizer: Path, cache: Path) -> None:
    """The copy is left empty for a tokenizer of another kind, so that this is not tried again."""
    # Without a copy the tokenizer itself is used, and loading it reports what is wrong with it.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        settings = json.loads(tokenizer.read_text(encoding="utf-8"))
        model, copy = settings["model"], b""
        marks_pieces = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
        if model.get("type") == "BPE" and not marks_pieces and not model.get("byte_fallback"):
            model["merges"] = _usable_merges(model["merges"])
            copy = json.dumps(settings, ensure_ascii=False).encode()
        disk.replace(_copy_of(tokenizer, cache), copy)


def _usable_merges(merges: list[Any]) -> list[Merge]:
    """Those of `merges` that can be used, in their order. The list is emptied on the way, to need less memory."""
    ranks: dict[Merge, int] = {}
    pieces: dict[str, str] = {}
    merges.reverse()
    while merges:
        left, right = merges.pop()
        ranks.setdefault((pieces.setdefault(left, left), pieces.setdefault(right, right)), len(ranks))
    tokens = {left + right for left, right in ranks}
    last_merges = filter(None, (_last_merge(token, ranks) for token in tokens))
    return sorted(filter(ranks.__contains__, last_merges), key=ranks.__getitem__)


def _last_merge(token: str, ranks: dict[Merge, int]) -> Merge | None:
    """None if joining the token's characters does not lead to the token."""
    pieces = list(token)
    while len(pieces) > 2:
        pair_ranks = [ranks.get(pair, math.inf) for pair in pairwise(pieces)]
        if (best := min(pair_ranks)) == math.inf:
            return None
        at = pair_ranks.index(best)
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return pieces[0], pieces[1]


def _copy_of(tokenizer: Path, cache: Path) -> Path:
    info = tokenizer.stat()
    return cache / "models" / f"{stable_id(str(tokenizer), str(info.st_size), str(info.st_mtime_ns))}.tokenizer.json"


if __name__ == "__main__":
    write_copy(*map(Path, sys.argv[1:]))
