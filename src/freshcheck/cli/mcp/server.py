"""The MCP server. Each call runs the command in a process of its own.

So a call gets the receipts, redaction and clean-up of the command line, and nothing that the app
or a check prints can get into the protocol's stream.
"""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import anyio
from anyio import to_thread
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ... import __version__
from ...errors import FreshcheckError, UsageError
from ...system.root import find_root
from .. import check, contract, diff, logs, probe, proof, status, verify
from ..exits import BAD_USAGE, error_json
from . import folders
from .tools import Tool

_TOOLS = {
    "verify": Tool(verify.verify_command, without=("markdown",)),
    "diff": Tool(diff.diff_command, without=("markdown",)),
    "probe": Tool(probe.probe_command),
    "proof": Tool(proof.proof, without=("markdown",)),
    "status": Tool(status.status),
    "check": Tool(check.check),
    "contract": Tool(contract.contract),
    "logs": Tool(logs.logs_command, without=("follow",)),
}
_READ_ONLY = ("status", "logs")
_INSTRUCTIONS = (
    "After editing the server's code, call `verify`. It runs the tests that belong to the change, "
    "and shows what the requests that reach it now do otherwise. Only the verdict `verified` is a "
    "pass. On any other, do what `next` says: most often that is to call `probe` with a request "
    "that `verify` found, if its answer is as you meant it. You are done when `proof` has no open "
    "place."
)
_RESULT = {
    "type": "object",
    "properties": {
        "exit": {"type": "integer", "description": "The command's exit code; 0 is a pass."},
        "verdict": {"type": ["string", "null"]},
        "root": {"type": "string", "description": "The checkout that was judged."},
        "next": {"type": "string", "description": "What to do now."},
    },
    "required": ["exit", "root"],
}
# With the project on the import path, its `click.py` or `json.py` would stand in for the real one.
_MAIN = "import sys; sys.path[:] = filter(None, sys.path); from freshcheck.cli import main; main()"


def serve(folder: Path) -> None:
    """Until standard input ends."""

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in _TOOLS:
            message = f"There is no tool `{call.name}`. The tools are {', '.join(_TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, message)
        arguments, chosen = dict(call.arguments or {}), folder
        try:
            chosen = await to_thread.run_sync(
                folders.folder_for, arguments.pop("project", None), folder
            )
            result = await _call(call.name, arguments, chosen)
        except FreshcheckError as error:
            result = error_json(str(error), error.next) | {"exit": BAD_USAGE}
        result["root"] = find_root(str(chosen))
        text = types.TextContent(type="text", text=json.dumps(result))
        # A verdict is an answer, whichever it is. Only a call that reached none is an error.
        failed = "error" in result
        return types.CallToolResult(content=[text], structured_content=result, is_error=failed)

    async def run() -> None:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    server = Server(
        "freshcheck",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=call_tool,
    )
    anyio.run(run)


async def _list_tools(context: Any, params: Any) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=_with_project(tool.schema()),
                output_schema=_RESULT,
                annotations=types.ToolAnnotations(read_only_hint=name in _READ_ONLY),
            )
            for name, tool in _TOOLS.items()
        ]
    )


def _with_project(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {"properties": schema["properties"] | {"project": folders.SCHEMA}}


async def _call(name: str, arguments: dict[str, Any], folder: Path) -> dict[str, Any]:
    argv = [sys.executable, "-c", _MAIN, *_TOOLS[name].argv(arguments)]
    try:
        child = await anyio.open_process(argv, stdin=subprocess.DEVNULL, stderr=None, cwd=folder)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot run the command: {error}.", next="Correct the call.") from None
    try:
        assert child.stdout
        output = b"".join([chunk async for chunk in child.stdout])
        code = await child.wait()
    finally:
        # On a cancelled call: SIGTERM lets the command stop the server that it started.
        with anyio.CancelScope(shield=True):
            with contextlib.suppress(ProcessLookupError):
                child.terminate()
            await child.wait()
            await child.aclose()
    try:
        return {**json.loads(output), "exit": code}
    except ValueError:
        raise UsageError(f"The command broke off with {code}.", next="Call it again.") from None
