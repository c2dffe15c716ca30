"""When a file's signature can be trusted to show its next change."""

from soul_mcp.store.disk import Signature

_MILLISECOND = 1_000_000
_FINE_TICK = 50 * _MILLISECOND
# FAT and some network file systems keep times in steps of up to two seconds.
_COARSE_TICK = 2000 * _MILLISECOND


def is_past_clock_tick(signature: Signature | None, now_ns: int) -> bool:
    """False if the file changed so shortly before `now_ns` that a second change could leave the signature as it is.

    Take `now_ns` from `time.time_ns()` before reading the file or folder.
    """
    if signature is None:
        return True
    _size, modified_ns, changed_ns, _inode = signature
    last_change = changed_ns or modified_ns
    has_coarse_clock = last_change % (10 * _MILLISECOND) == 0
    return not last_change or abs(now_ns - last_change) > (_COARSE_TICK if has_coarse_clock else _FINE_TICK)
