"""The stop and start hooks: read an agent's event from standard input, and answer it."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import state
from ..config import Config, load_config
from ..errors import UsageError
from ..evidence.records import PlaceStatus
from ..proof.api import Proof
from ..proof.scope import mark_start
from ..receipts import pending
from ..receipts.pending import Pending
from ..system import disk
from ..system.root import configured_root, git_root
from . import checkout, hook_formats
from .hook_formats import Event
from .terminal import plain, print_json, print_lines

# To most agents, 2 means "keep working". A fault of freshcheck's must not mean that.
_BROKEN = 1


def stop(project: Path | None, agent: str | None, *, as_json: bool) -> int:
    def answer(event: Event) -> None:
        reply: dict[str, Any] = {}
        found = None
        if not hook_formats.may_not_act(event):
            config, caller = _config(project, event), hook_formats.identify(event, agent)
            proof, found = pending.find(config)
            if _may_block(config, caller, event, proof, found) and found:
                reason = plain(f"freshcheck: {found.summary} {found.next} {found.way_out}")
                reply = hook_formats.go_on(caller, reason)
            elif event and (message := _left_behind(proof, found)):
                reply = hook_formats.tell_the_person(caller, message)
        if as_json:
            print_json({**reply, "next": found.next if found else "Nothing."})
        elif reply:
            print_lines([json.dumps(reply)])

    # This leaves little garbage. Collecting, here and at exit, only delays.
    gc.disable()
    code = _on_event(answer, as_json)
    gc.freeze()
    return code


def _may_block(
    config: Config, caller: str, event: Event, proof: Proof, found: Pending | None
) -> bool:
    """False for the stop that follows a block, so that the agent never loops."""
    blocks = bool(found) and not event.get("stop_hook_active")
    if caller != "gemini" and "loop_count" not in event:
        return blocks
    path = state.location(config.root) / "last-stop.json"
    last: dict[str, Any] = {}
    with contextlib.suppress(UsageError):
        last = state.load(path)
    now: dict[str, Any] = {}
    if caller == "gemini":
        # Gemini CLI drops `stop_hook_active` as soon as the agent calls a tool.
        session = event.get("session_id", "")
        blocked = [each for each in last.get("blocked", ()) if each != session]
        blocks = blocks and session not in last.get("blocked", ())
        now["blocked"] = [*blocked, session] if blocks else blocked
    else:
        # Cursor counts follow-ups over a whole conversation. A count that has not grown since a
        # stop that was let through means a new message from the person.
        turn = [event.get("conversation_id"), event["loop_count"]]
        places = disk.digest(
            ascii(
                [each.place.id for each in proof.unsettled] + [f.key for f in proof.standing]
            ).encode()
        )
        is_new_work = last.get("let_through") == turn and last.get("places") != places
        blocks = bool(found) and (event["loop_count"] == 0 or is_new_work)
        now = {"let_through": None if blocks else turn, "places": places}
    if found or path.parent.is_dir():
        state.save(state.folder(config.root) / path.name, last | now)
    return blocks


def _left_behind(proof: Proof, found: Pending | None) -> str:
    waived = [each for each in proof.places if each.state is PlaceStatus.WAIVED]
    parts = [found.summary] if found else []
    parts += [f"Waived: {each.where}, because: {each.detail}" for each in waived[:5]]
    parts += [f"Waived: {f.what}, because: {f.waiver}" for f in proof.failures[:5] if f.waiver]
    unchecked = [each.where for each in proof.places if each.state is PlaceStatus.UNCHECKED]
    parts += [f"Unchecked: {', '.join(unchecked[:5])}."] if unchecked else []
    return plain(" ".join(("freshcheck:", *parts))) if parts else ""


def start(
    project: Path | None, agent: str | None, brief: Callable[[Config], list[str]], *, as_json: bool
) -> int:
    """`brief` gives the lines for the agent's context."""

    def answer(event: Event) -> None:
        config = _config(project, event)
        if pending.has_a_server(config):
            mark_start(config, resumed=not hook_formats.begins_anew(event))
        lines = brief(config)
        text = ["freshcheck:", *(f"  {plain(line)}" for line in lines)]
        reply = hook_formats.context(hook_formats.identify(event, agent), "\n".join(text))
        if as_json:
            print_json({"lines": lines})
        else:
            print_lines([json.dumps(reply)] if reply else text)

    return _on_event(answer, as_json)


def _on_event(answer: Callable[[Event], None], as_json: bool) -> int:
    try:
        answer(_read_event())
    except Exception as error:
        from .exits import report_error  # it imports click, which a stop is spared

        report_error(error, as_json=as_json)
        return _BROKEN
    return 0


def _read_event() -> Event:
    text = b"" if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        event = json.loads(text.strip() or b"{}")
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise UsageError(
            "Standard input is not a JSON object.", next="Pass the hook's event, or nothing."
        )
    return event


def _config(project: Path | None, event: Event) -> Config:
    """An agent may be at work in a worktree, or may have wandered out of its project."""
    if project and not project.is_dir():
        raise UsageError(f"--project: {project} is not a folder.", next="Correct the hook.")
    workspaces = event.get("workspace_roots")
    given = [*workspaces] if isinstance(workspaces, list) else []
    given += [event.get("cwd") or ".", os.environ.get("CLAUDE_PROJECT_DIR")]
    folders = [each for each in given if isinstance(each, str) and os.path.isdir(each)]
    roots = (find(folder) for folder in folders for find in (configured_root, git_root))
    root = next(filter(None, roots), folders[-1] if folders else ".")
    checkout.choose(project or root)
    return load_config(project or Path(root))
