"""What the voice answers. The soul tool imports this at the server's start, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from soul_mcp.search import Hit

FLOW_GATE = "SOUL_FLOW_ENABLED"
PROVIDER = "SOUL_PROVIDER"


@dataclass(frozen=True)
class Advice:
    """The voice's answer to an inquiry, and the memories that were found for it."""

    text: str
    cut_off: bool
    sources: list["Hit"]
    observations: list[str]


@dataclass(frozen=True)
class Brief:
    """What a model would have been given, had one been set up."""

    text: str
    sources: list["Hit"]
    observations: list[str]


@dataclass(frozen=True)
class Disabled:
    """The flow did not start, because `variable` was not set when the server was launched."""

    variable: str
