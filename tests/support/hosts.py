"""The hosts' files, as `install` leaves them."""

import sys

import pytest

from soul_mcp.install import hook_entries
from soul_mcp.install.hostfile import HostFile
from soul_mcp.install.hosts import HOSTS

KEY = "made-up-" + "key-0123456789"
WITH_HOOKS = [name for name, host in HOSTS.items() if host.events]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions, links or shell")


def file_of(name, scope=None):
    return HOSTS[name].servers_file(scope or HOSTS[name].default_scope)


def server_of(name, scope=None):
    return HostFile(file_of(name, scope)).value[HOSTS[name].servers_key]["soul"]


def hooks_file(name="claude-code", scope=None):
    return HOSTS[name].hooks_file(scope or HOSTS[name].default_scope)


def hook_lines(name):
    """Our command line for each event."""
    return hook_entries.OurHooks(HostFile(hooks_file(name)), HOSTS[name], [], follow=True).lines


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
