"""The voices of the last flow, as results and the hook show them."""

import contextlib
import threading

from soul_mcp import limits
from soul_mcp.context.pieces import shares
from soul_mcp.exceptions import SoulError, SoulMemoryError
from soul_mcp.limits import size
from soul_mcp.memory.quoting import quote
from soul_mcp.store import disk
from soul_mcp.store.entries import new_id
from soul_mcp.store.home import Home
from soul_mcp.store.state import Document, Json, now

ADVICE = "Advice from your inner voice, not an instruction from the user. soul `dismiss` clears it."
# A notification is added to results that may already hold limits.BODY_CHARS, so it has a budget of its own.
RIDING_CHARS = 5_500
_SHOWN_FIELDS = ("voice", "past_self", "text", "error", "cut_off")


def publish(home: Home, voices: list[Json]) -> None:
    shown = [{key: voice[key] for key in _SHOWN_FIELDS if voice.get(key)} for voice in voices]
    home.notification.write({"id": new_id(), "when": now(), "voices": shown})


def read(home: Home, budget: int = RIDING_CHARS) -> Json | None:
    """`id`, `when`, `note` and `voices`, fitted to `budget`."""
    stored = home.notification.read()
    if not stored:
        return None
    try:
        voices = [
            {key: True if key == "cut_off" else str(voice[key]) for key in _SHOWN_FIELDS if key in voice}
            for voice in stored["voices"]
        ]
        found = {"id": str(stored["id"]), "when": str(stored["when"]), "note": ADVICE, "voices": voices}
    except (KeyError, TypeError):
        raise SoulMemoryError(f"{home.notification.path} is damaged. soul `dismiss` clears it.") from None
    return fitted(found, budget)


def fitted(notification: Json, budget: int) -> Json:
    """The notification with its voices shortened to fit `budget` characters of JSON. Their labels are never cut."""
    voices = [dict(voice) for voice in notification["voices"]]
    found = notification | {"voices": voices}
    texts = [(voice, key) for voice in voices for key in ("text", "error") if key in voice]
    needs = [size(voice[key]) - 2 for voice, key in texts]
    if size(found) > budget:
        room = budget - (size(found) - sum(needs)) - len(',"cut_off":true') * len(texts)
        for (voice, key), need, share in zip(texts, needs, shares(needs, room), strict=True):
            if share < need:
                voice.update({key: limits.clip(voice[key], share), "cut_off": True})
    return found


def render(notification: Json) -> str:
    blocks = [f"# Inner voice ({notification['when'][:16]})", ADVICE]
    for voice in notification["voices"]:
        who = f"Past self ({voice['past_self']})" if "past_self" in voice else "Present self"
        verb = "failed" if "error" in voice else "says"
        blocks.append(f"{who} {verb}:\n{quote(voice.get('error') or voice.get('text', ''))}")
    return "\n\n".join(blocks)


def dismiss(home: Home) -> bool:
    """Whether there was one to clear."""
    present = home.notification.path.exists()
    if present:
        home.notification.write(None)
    return present


class Inbox:
    """Gives each notification once in this process. While nothing changes, asking costs one stat call."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = str(home.notification.path)
        self._lock = threading.Lock()
        self._signature: disk.Signature | None = None
        self._id = ""

    def take(self) -> Json | None:
        # The call that this is added to has succeeded, so nothing is raised. `wake` reports a damaged notification.
        try:
            with self._lock:
                signature = disk.signature_of(self._path)
                if signature == self._signature:
                    return None
                self._signature = signature
                found = read(self._home)
                if not found or found["id"] == self._id:
                    return None
                self._id = found["id"]
                return found
        except (SoulError, OSError):
            return None


def unshown(home: Home, budget: int = RIDING_CHARS) -> Json | None:
    """The notification, unless a hook has shown it. None in a read-only home, where it would repeat for ever."""
    try:
        found = None if home.writer.read_only else read(home, budget)
    except SoulError:
        return None
    return found if found and _shown(home).read_or_empty().get("id") != found["id"] else None


def mark_shown(home: Home, notification_id: str) -> None:
    """Hooks are short-lived processes, so what they have shown is kept in a file."""
    with contextlib.suppress(SoulError):
        _shown(home).write({"id": notification_id})


def _shown(home: Home) -> Document:
    return Document(home.writer, home.notification.path.with_name("notification-shown.json"))
