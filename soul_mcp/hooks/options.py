"""The options of `soul-mcp hook`, read by hand: importing argparse takes longer than a server's whole answer."""

import os

from soul_mcp.exceptions import InvalidArgument

# The options that stand in for a variable of the server's environment.
VARIABLE_OF = {
    "--home": "SOUL_HOME",
    "--cache": "SOUL_CACHE",
    "--embedding-model": "SOUL_EMBEDDING_MODEL",
    "--multilingual-model": "SOUL_MULTILINGUAL_MODEL",
}
# The variables that a hook reads, its hosts' included. A server uses the hook's values, never its own.
VARIABLES = (
    *VARIABLE_OF.values(),
    *("SOUL_WORKDIR", "SOUL_RECORD"),
    *("CLAUDE_PROJECT_DIR", "CLAUDE_PID", "CLAUDE_CODE_SESSION_ATTENDED"),
    *("COPILOT_PROJECT_DIR", "CURSOR_PROJECT_DIR", "TEMP"),
)

_WITH_VALUE = (*VARIABLE_OF, "--host", "--project", "--allow")
_SWITCHES = ("--read-only", "--record", "--capture", "--plugin")


class Options:
    """How one hook was started: its arguments, its variables and its working directory."""

    def __init__(self, arguments: list[str], variables: dict[str, str], cwd: str) -> None:
        self.arguments = arguments
        self.variables = variables
        self.cwd = cwd
        self._values = _parse(arguments)
        self.host = self.value("--host") or "claude-code"
        self.home = self.value("--home")
        self.cache = self.value("--cache")
        self.project = self.value("--project")
        self.embedding_model = self.value("--embedding-model")
        self.multilingual_model = self.value("--multilingual-model")
        self.allow = self._values.get("--allow", [])
        self.read_only = "--read-only" in self._values
        self.record = "--record" in self._values
        self.capture = "--capture" in self._values
        self.plugin = "--plugin" in self._values

    @classmethod
    def of_this_process(cls, arguments: list[str]) -> "Options":
        variables = {name: os.environ[name] for name in VARIABLES if name in os.environ}
        try:
            cwd = os.getcwd()
        except FileNotFoundError:
            # The agent may have removed the folder that it was working in.
            cwd = os.path.expanduser("~")
        return cls(arguments, variables, cwd)

    def value(self, option: str) -> str:
        """The last value given for an option, else that of its variable, else an empty text."""
        values = self._values.get(option, [""])
        return values[-1].strip() or self.variables.get(VARIABLE_OF.get(option, ""), "").strip()


def _parse(arguments: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    remaining = iter(arguments)
    for argument in remaining:
        option, equals_sign, attached = argument.partition("=")
        if argument in _SWITCHES:
            values[argument] = []
        elif option in _WITH_VALUE:
            value = attached if equals_sign else next(remaining, "--")
            if value.startswith("--"):
                raise InvalidArgument(f"{option} needs a value. See `soul-mcp hook --help`.")
            values.setdefault(option, []).append(value)
        else:
            raise InvalidArgument(f"{argument} is no option of this command. See `soul-mcp hook --help`.")
    return values
