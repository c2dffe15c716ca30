"""Reading what the voice logged."""

from soul_mcp.config import Config
from soul_mcp.store.home import Home


def voice_log(home):
    return Home.open(Config.load(str(home))).voice_log.rows(100)
