"""Settings from flags and the launch environment. Apart from the quick hook, no other module reads it."""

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
DEFAULT_MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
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


def _switch(name: str) -> bool:
    return (env(name) or "").lower() in {"1", "true", "yes", "on"}


def _own_key() -> str | None:
    """The key in the file that SOUL_API_KEY_FILE names, or else that in SOUL_API_KEY.

    The file comes first, because a host passes on its shell's variables, whose key may be another provider's.
    """
    if not (file := env("SOUL_API_KEY_FILE")):
        return env("SOUL_API_KEY")
    try:
        return given(absolute(file).read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError):
        # Memory needs no key, so the server starts. `ModelConfig.key_file` lets a model call name the cause.
        return None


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
    # The most tokens that a reply may take, its thinking included. None leaves that to the provider's module.
    max_tokens: int | None = None
    # The file that should hold the key, if one is named.
    key_file: str | None = None

    @classmethod
    def resolve(
        cls, provider: str, api_key: str | None = None, model: str | None = None, base_url: str | None = None
    ) -> "ModelConfig":
        """Fill in from the environment. A vendor's key may follow its own base URL; ours never does."""
        # SOUL_API_KEY is the key of SOUL_PROVIDER, and must not reach another vendor.
        key_file = None
        if not api_key and (env("SOUL_PROVIDER") or provider).lower() == provider:
            api_key, key_file = _own_key(), env("SOUL_API_KEY_FILE")
        inherited = not api_key and not key_file and provider in VENDOR_KEYS
        if inherited:
            api_key = env(VENDOR_KEYS[provider])
            base_url = base_url or env(_VENDOR_URLS[provider])
        timeout = _number("SOUL_TIMEOUT", 50, 0.01)
        max_tokens = int(_number("SOUL_MAX_TOKENS", 1, 1)) if env("SOUL_MAX_TOKENS") else None
        return cls(provider, model, base_url, api_key, timeout, inherited, max_tokens, key_file)


def inherited_headers(variable: str) -> list[str]:
    """Names of the headers that an SDK would add from its `Name: value` lines in `variable`."""
    return [line.partition(":")[0].strip() for line in os.environ.get(variable, "").splitlines() if ":" in line]


def cache_folder() -> Path:
    return absolute(env("SOUL_CACHE") or platformdirs.user_cache_dir("soul-mcp", appauthor=False))


def config_folder() -> Path:
    """Our own folder for what is private to this user and must outlast the cache, such as an API key."""
    # The data folder, since people keep their whole configuration folder in a dotfiles repository.
    return absolute(platformdirs.user_data_dir("soul-mcp", appauthor=False))


def multilingual_model() -> str | None:
    """The model that a home changes to once it needs other languages. None if the person has chosen a model."""
    name = env("SOUL_MULTILINGUAL_MODEL") or DEFAULT_MULTILINGUAL_MODEL
    return None if env("SOUL_EMBEDDING_MODEL") or name.lower() == "off" else name


def embedding_model(name: str | None = None) -> str | None:
    name = name or env("SOUL_EMBEDDING_MODEL") or DEFAULT_EMBEDDING_MODEL
    return None if name.lower() == "off" else name


def index_settings() -> dict[str, str]:
    """Those that are set, in a form that means the same from any working directory."""
    settings = {"SOUL_CACHE": str(cache_folder())} if env("SOUL_CACHE") else {}
    for name in ("SOUL_EMBEDDING_MODEL", "SOUL_MULTILINGUAL_MODEL"):
        if model := env(name):
            settings[name] = str(absolute(model)) if absolute(model).is_dir() else model
    return settings


def spare_blas_threads() -> None:
    """Call before numpy is imported. Our matrices are small, and a pool of threads would only spin."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def name_socks_version() -> None:
    """Desktops write a SOCKS proxy as socks://, which the HTTP library refuses."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5h", 1)


def turn_off_telemetry() -> None:
    """Call before onnxruntime or the hub's client is imported: they read these variables once, as they load."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def uv_program() -> str:
    """uv tells the programs that it runs where it is."""
    return env("UV") or "uv"


def git_environment() -> dict[str, str]:
    """Ours, without the variables by which a git hook that runs us would point git at another repository."""
    elsewhere = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}
    return {name: value for name, value in os.environ.items() if name not in elsewhere}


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
    multilingual_model: str | None = None
    model: ModelConfig | None = None
    flow_enabled: bool = False
    learn_enabled: bool = False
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
            multilingual_model=multilingual_model(),
            model=ModelConfig.resolve(provider.lower(), None, env("SOUL_MODEL"), env("SOUL_BASE_URL"))
            if provider
            else None,
            flow_enabled=_switch("SOUL_FLOW_ENABLED"),
            learn_enabled=_switch("SOUL_LEARN_ENABLED"),
            flow_daily_calls=int(_number("SOUL_FLOW_DAILY_CALLS", 60, 0)),
            token=env("SOUL_TOKEN"),
        )
