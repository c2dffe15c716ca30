"""The log of the calls that learning made to the provider's model. It holds numbers, and no text."""

from dataclasses import asdict, dataclass
from datetime import datetime

from soul_mcp import limits
from soul_mcp.jobs.usage import Usage
from soul_mcp.store.dates import parse_time
from soul_mcp.store.log import Log
from soul_mcp.store.writer import Writer


@dataclass(frozen=True)
class Call:
    """`error_code` is None if the batch was applied."""

    when: datetime
    batch: str
    usage: Usage
    error_code: str | None


@dataclass(frozen=True)
class Spending:
    """Learning's calls and tokens, as far back as the log goes. `cap_used` of today's `cap` counts the flow's too."""

    calls: int
    usage: Usage
    calls_today: int
    usage_today: Usage
    cap_used: int
    cap: int


class CallLog:
    def __init__(self, writer: Writer) -> None:
        self._log = Log(writer.root / ".state" / "learning" / "calls.jsonl", limits.MIB // 4, writer.read_only)

    def add(self, batch: str, usage: Usage, error_code: str | None) -> None:
        self._log.add(batch=batch, error_code=error_code, **asdict(usage))

    def calls(self) -> list[Call]:
        return [
            Call(when, str(row.get("batch")), Usage.from_row(row), row.get("error_code"))
            for row in self._log.rows()
            if (when := parse_time(row.get("when")))
        ]
