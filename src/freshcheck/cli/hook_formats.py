"""The coding agents that call the hooks: how to tell each, and the form of its answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

NAMES = ("claude", "cursor", "codex", "gemini", "copilot")

Event = Mapping[str, Any]


def identify(event: Event, named: str | None) -> str:
    """Cursor and Copilot also run Claude Code's hooks, so the event decides before the flag."""
    if "cursor_version" in event or "loop_count" in event:
        return "cursor"
    if "sessionId" in event:
        return "copilot"
    if "timestamp" in event and (named == "claude" or event.get("hook_event_name") == "Stop"):
        return "copilot"  # Claude Code sends no time, and Gemini has no event of that name
    if named:
        return named
    if event.get("hook_event_name") == "AfterAgent":
        return "gemini"
    if "timestamp" in event:
        return "gemini" if event.get("hook_event_name") == "SessionStart" else "copilot"
    return "codex" if "turn_id" in event else "claude"


def begins_anew(event: Event) -> bool:
    """Whether a start event is for new work. Any other, such as a `fork`, carries work on."""
    return event.get("source") in (None, "startup", "new", "clear")


def may_not_act(event: Event) -> bool:
    """Whether the agent is only planning, or the person has interrupted it."""
    modes = (event.get("permission_mode"), event.get("composer_mode"))
    return "plan" in modes or event.get("status") in ("aborted", "error")


def go_on(caller: str, reason: str) -> dict[str, Any]:
    """The answer to a stop event that gives the agent `reason` as its next prompt."""
    if caller == "cursor":
        return {"followup_message": reason}
    # Claude Code's newer form, `additionalContext`, would be ignored by its older versions.
    answer = {"decision": "deny" if caller == "gemini" else "block", "reason": reason}
    return _for_both_copilots("Stop", answer) if caller == "copilot" else answer


def _for_both_copilots(event_name: str, answer: dict[str, str]) -> dict[str, Any]:
    """The command line reads the top level, and VS Code only `hookSpecificOutput`."""
    return {**answer, "hookSpecificOutput": {"hookEventName": event_name, **answer}}


def tell_the_person(caller: str, message: str) -> dict[str, Any]:
    """The answer that lets the agent stop. Cursor has no way to show a message."""
    if caller == "cursor":
        return {}
    if caller == "copilot":
        return {"type": "progress", "message": message, "systemMessage": message}
    return {"systemMessage": message}


def context(caller: str, text: str) -> dict[str, Any] | None:
    """The answer to a start event. None for Claude Code, which takes plain text."""
    if caller == "claude":
        return None
    if caller == "cursor":
        return {"additional_context": text}
    if caller == "copilot":
        return _for_both_copilots("SessionStart", {"additionalContext": text})
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}
