"""Settings from flags and the launch environment. No other module reads the environment."""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from soul_mcp.exceptions import InvalidArgument

DEFAULT_HOME = "~/.soul"
DEFAULT_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
PROVIDERS = ("anthropic", "openai", "openai-compatible")
VENDOR_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_VENDOR_URLS = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}


def given(value: str | None) -> str | None:
    """None for a blank value, or for a placeholder that a host failed to fill in."""
    value = (value or "").strip()
    return None if not value or re.fullmatch(r"\$\{(?!HOME\})[^}]*\}", value) else value


def env(name: str) -> str | None:
    return given(os.environ.get(name))


def absolute(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(re.sub(r"^\$\{HOME\}", "~", str(path)))))


def folder_setting(name: str, default: str) -> Path:
    """The folder that a variable names, with links left as they are."""
    return Path(os.path.abspath(os.path.expanduser(env(name) or default)))


def _number(name: str, default: float, least: float) -> float:
    raw = env(name)
    try:
        value = default if raw is None else float(raw)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise InvalidArgument(f"{name} is {raw!r}. Set it to a number of at least {least:g}, or unset it.")
    return value


@dataclass(frozen=True)
class ModelConfig:
    """Where text may be sent. `base_url` None means the vendor's own address."""

    provider: str
    model: str | None
    base_url: str | None
    api_key: str | None = field(repr=False)
    timeout: float
    # Whether the key came from the vendor's own variable, so that its other variables apply too.
    inherited: bool = False

    @classmethod
    def resolve(
        cls, provider: str, api_key: str | None = None, model: str | None = None, base_url: str | None = None
    ) -> "ModelConfig":
        """Fill in from the environment. A vendor's key may follow its own base URL; ours never does."""
        # SOUL_API_KEY is the key of SOUL_PROVIDER, and must not reach another vendor.
        if (env("SOUL_PROVIDER") or provider).lower() == provider:
            api_key = api_key or env("SOUL_API_KEY")
        inherited = not api_key and provider in VENDOR_KEYS
        if inherited:
            api_key = env(VENDOR_KEYS[provider])
            base_url = base_url or env(_VENDOR_URLS[provider])
        return cls(provider, model, base_url, api_key, _number("SOUL_TIMEOUT", 50, 0.01), inherited)


def inherited_headers(variable: str) -> list[str]:
    """Names of the headers that an SDK would add from its `Name: value` lines in `variable`."""
    return [line.partition(":")[0].strip() for line in os.environ.get(variable, "").splitlines() if ":" in line]


def cache_folder() -> Path:
    return absolute(env("SOUL_CACHE") or platformdirs.user_cache_dir("soul-mcp", appauthor=False))


def embedding_model(name: str | None = None) -> str | None:
    name = name or env("SOUL_EMBEDDING_MODEL") or DEFAULT_EMBEDDING_MODEL
    return None if name.lower() == "off" else name


def index_settings() -> dict[str, str]:
    """Those that are set, in a form that means the same from any working directory."""
    settings = {"SOUL_CACHE": str(cache_folder())} if env("SOUL_CACHE") else {}
    if model := env("SOUL_EMBEDDING_MODEL"):
        settings["SOUL_EMBEDDING_MODEL"] = str(absolute(model)) if absolute(model).is_dir() else model
    return settings


def spare_blas_threads() -> None:
    """Call before numpy is imported. Our matrices are small, and a pool of threads would only spin."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def uv_program() -> str:
    """uv tells the programs that it runs where it is."""
    return env("UV") or "uv"


def bare_environment() -> dict[str, str]:
    """As little as a desktop host gives a server."""
    names = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "SYSTEMROOT", "TEMP")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in names if name in os.environ}


@dataclass(frozen=True)
class Config:
    home: Path
    cache: Path
    project: str | None = None
    cwd: Path = field(default_factory=Path.cwd)
    allow: tuple[Path, ...] = ()
    read_only: bool = False
    embedding_model: str | None = None
    model: ModelConfig | None = None
    flow_enabled: bool = False
    flow_daily_calls: int = 60
    token: str | None = field(default=None, repr=False)

    @classmethod
    def load(
        cls,
        home: str | None = None,
        project: str | None = None,
        allow: Iterable[str] = (),
        read_only: bool = False,
        cwd: Path | None = None,
    ) -> "Config":
        provider = env("SOUL_PROVIDER")
        return cls(
            home=absolute(given(home) or env("SOUL_HOME") or DEFAULT_HOME),
            cache=cache_folder(),
            project=given(project),
            cwd=cwd or folder_setting("SOUL_WORKDIR", "."),
            allow=tuple(absolute(folder) for folder in allow if given(folder)),
            read_only=read_only,
            embedding_model=embedding_model(),
            model=ModelConfig.resolve(provider.lower(), None, env("SOUL_MODEL"), env("SOUL_BASE_URL"))
            if provider
            else None,
            flow_enabled=(env("SOUL_FLOW_ENABLED") or "").lower() in {"1", "true", "yes", "on"},
            flow_daily_calls=int(_number("SOUL_FLOW_DAILY_CALLS", 60, 0)),
            token=env("SOUL_TOKEN"),
        )
