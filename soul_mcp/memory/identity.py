"""The files that load beside SOUL.md. Other agents' workspaces keep the persona and the user in these."""

import os
from pathlib import Path

from soul_mcp.store import privacy

_COMPANIONS = {"persona": "IDENTITY.md", "user": "USER.md"}


def companions(root: Path) -> dict[str, str]:
    """The path of each that a home has and does not keep private, by its kind."""
    present = {kind: path for kind, path in _COMPANIONS.items() if os.path.isfile(root / path)}
    return {kind: path for kind, path in present.items() if not privacy.is_private(root, path)}
