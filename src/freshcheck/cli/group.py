"""The commands, each imported only when it is asked for."""

from __future__ import annotations

from importlib import import_module

import click

from .. import __version__

#: Each command's line in `--help`, under its heading. Its module has the same name.
GROUPS = {
    "Every day": {
        "init": "Find the app, save how to start it, and how to test it.",
        "verify": "Prove the whole change: run its tests, and find requests that reach the rest.",
        "diff": "Find requests that reach the edit, and show what changed in their answers.",
        "probe": "Restart the server, send a request, and prove that it ran the edit.",
        "proof": "Say which parts of the whole change are proven, and which are open.",
        "status": "Say whether the running server is fresh, and if not, why.",
    },
    "Servers": {
        "up": "Start or restart the dev server in the background.",
        "run": "Run the dev server in the foreground, attached.",
        "down": "Stop this checkout's servers.",
        "ps": "List the running servers.",
        "logs": "Show the background server's output.",
    },
    "Tests and checks": {
        "exec": "Run a test tool or a command, with proof of what it ran.",
        "contract": "Check a fresh server's answers against its OpenAPI description.",
        "check": "Run the project's saved probes and tasks, on one boot.",
        "receipt": "Show, verify or replay the stored evidence.",
    },
    "Setup and tools": {
        "doctor": "Say what the project lacks and what its reloader misses.",
        "env": "Print the environment as facts.",
        "canary": "List, check for or remove the hand-placed canaries.",
        "hook": "Stop a coding agent, or a commit, while a place is unproven.",
        "mcp": "Serve the main commands as MCP tools.",
        "completion": "Print the completion script for a shell.",
    },
}
COMMANDS = [name for commands in GROUPS.values() for name in commands]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f".{cmd_name}", __package__)
        found = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in found if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, commands in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, line in commands.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="freshcheck")
def cli() -> None:
    """Prove that your dev server ran your edit.

    \b
    Exit codes: 0 verified, 1 failed, 2 bad usage, 3 stale, 4 unproven, 5 unreachable.
    """
