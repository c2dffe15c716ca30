"""A lasting self for any agent, in plain markdown."""

from soul_mcp.exceptions import SoulError, SoulImportError, SoulMemoryError, SoulProviderError

# Spelled out, as importing `typing` for it would slow every hook.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from soul_mcp.agent import AsyncSoulAgent, SoulAgent

    HAS_SOUL: bool

__all__ = [
    "HAS_SOUL",
    "AsyncSoulAgent",
    "SoulAgent",
    "SoulError",
    "SoulImportError",
    "SoulMemoryError",
    "SoulProviderError",
]


def __getattr__(name: str) -> object:
    """The agents load on first use, so that the server and the hooks never pay for them."""
    if name == "HAS_SOUL":
        import importlib.util

        return importlib.util.find_spec("anthropic") is not None
    if name in __all__:
        from soul_mcp import agent

        return getattr(agent, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
