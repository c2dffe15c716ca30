import ctypes
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from soul_mcp.app import App
from soul_mcp.config import Config

from support.harness import PATIENCE, UNDER_WINE, Endpoint

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if UNDER_WINE:
    # Wine starts its desktop from the first program that needs one, and the desktop then holds that program's output
    # open. Were that a command of a test's, the test would wait for ever.
    ctypes.windll.user32.GetDesktopWindow()

# Downloaded models are shared by all tests, whose HOME is a temporary one.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """A user with no settings, keys or embedding model, working outside any checkout."""
    settings = "SOUL_|ANTHROPIC_|OPENAI_|XDG_|CODEX_|CLAUDE_|GEMINI_|COPILOT_"
    for name in [name for name in os.environ if re.match(settings, name)]:
        monkeypatch.delenv(name)
    user = tmp_path / "user"
    user.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(user))
    monkeypatch.setenv("APPDATA", str(user / "AppData" / "Roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(user / "AppData" / "Local"))
    # platformdirs asks Windows itself for that folder, unless this is set.
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(user / "AppData" / "Local"))
    if UNDER_WINE:
        monkeypatch.setattr(os, "symlink", lambda *_, **__: pytest.skip("Wine claims to make a link, but makes none"))
    monkeypatch.setenv("SOUL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SOUL_EMBEDDING_MODEL", "off")
    monkeypatch.chdir(user)


@pytest.fixture
def home(tmp_path):
    """Where a home will be; it does not exist yet."""
    return tmp_path.resolve() / "home"


@pytest.fixture
def endpoint():
    with Endpoint() as running:
        yield running


@pytest.fixture
def default_settings(monkeypatch, tmp_path):
    """No SOUL_ variable is set at all, and the default embedding model has been downloaded."""
    monkeypatch.delenv("SOUL_EMBEDDING_MODEL")
    with App(Config.load(str(tmp_path / "downloading"))) as app:
        app.services.memory.remember("A first memory fetches the model.")
        app.services.memory.catch_up(PATIENCE)
        assert app.services.memory.status().mode == "hybrid"
    monkeypatch.delenv("SOUL_CACHE")
