"""Connecting hosts: their configuration files, the Claude Code hook, and checks of both."""
