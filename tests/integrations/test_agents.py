"""Each agent's hooks, run as `init --agent` installs them, with that agent's events."""

import json
import re
import shlex
import sys

import pytest

from freshcheck.setup import agents, json_edit

CURSOR = {"cursor_version": "2.0", "conversation_id": "a", "status": "completed"}

#: The file of hooks, the instructions, a stop event, and the decision that blocks.
AGENTS = {
    "claude": (".claude/settings.json", "AGENTS.md", {"hook_event_name": "Stop"}, "block"),
    "cursor": (".cursor/hooks.json", "AGENTS.md", {**CURSOR, "loop_count": 0}, None),
    "codex": (".codex/hooks.json", "AGENTS.md", {"hook_event_name": "Stop", "turn_id": 1}, "block"),
    "gemini": (".gemini/settings.json", "GEMINI.md", {"hook_event_name": "AfterAgent"}, "deny"),
    "copilot": (".github/hooks/freshcheck.json", "AGENTS.md", {"sessionId": "a"}, "block"),
}
CONTEXT = {
    "cursor": lambda reply: reply["additional_context"],
    "codex": lambda reply: reply["hookSpecificOutput"]["additionalContext"],
    "gemini": lambda reply: reply["hookSpecificOutput"]["additionalContext"],
    "copilot": lambda reply: reply["additionalContext"],
}


def stop(project, event, command="freshcheck hook stop"):
    run = project.run("sh", "-c", command, input=json.dumps(event))
    assert (run.code, run.err) == (0, ""), run
    return run.json if run.out else {}


@pytest.mark.long
@pytest.mark.parametrize("name", AGENTS)
def test_the_installed_hooks_answer_in_their_callers_form(project, name):
    file, guide, event, decision = AGENTS[name]
    project.app().write({file: '{"theirs": 1}', guide: "Be brief."})
    runs = [project.freshcheck("init", "--agent", name, "--json") for _ in range(2)]
    installed = (project.root / file).read_text()
    start_hook, stop_hook = re.findall(r'"(freshcheck hook .*?)"', installed)
    assert json.loads(installed)["theirs"] == 1 and not runs[1].json["written"]
    assert re.match(r"(?s)Be brief.*freshcheck proof", (project.root / guide).read_text())

    briefing = project.commit().run("sh", "-c", start_hook, input="{}")
    assert "git main" in (CONTEXT[name](briefing.json) if name in CONTEXT else briefing.out)
    assert stop(project, event, stop_hook) == {}
    project.edit("logic.py")

    reply = stop(project, event, stop_hook)
    if name == "copilot":
        assert reply.pop("hookSpecificOutput") == {"hookEventName": "Stop", **reply}
    assert reply.pop("decision", None) == decision
    assert list(reply) == ["reason" if decision else "followup_message"]
    assert "logic.py:2" in str(reply)

    again = {"loop_count": 1} if name == "cursor" else {"stop_hook_active": True}
    told = stop(project, event | again, stop_hook)
    keys = {"cursor": [], "copilot": ["type", "message", "systemMessage"]}.get(
        name, ["systemMessage"]
    )
    assert list(told) == keys
    assert name == "cursor" or "logic.py:2" in told[keys[-1]]


def test_gemini_is_not_looped_though_it_forgets_that_it_was_blocked(project):
    project.app().commit().edit("logic.py")

    def is_blocked(session):
        event = {"hook_event_name": "AfterAgent", "session_id": session, "stop_hook_active": False}
        return "decision" in stop(project, event)

    assert [is_blocked(session) for session in "ababa"] == [True, True, False, False, True]


def test_geminis_hook_finds_an_environment_in_a_folder_with_a_space(project, monkeypatch):
    spaced = project.beside("my shop").write({".venv/bin/freshcheck": "#!/bin/sh\necho $*"})
    (spaced.root / ".venv/bin/freshcheck").chmod(0o755)
    monkeypatch.setattr(sys, "prefix", str(spaced.root / ".venv"))

    settings = agents.plan(spaced.root, ["gemini"]).texts[spaced.root / ".gemini/settings.json"]

    command = json.loads(settings)["hooks"]["AfterAgent"][0]["hooks"][0]["command"]
    as_gemini_runs_it = command.replace("$GEMINI_PROJECT_DIR", shlex.quote(str(spaced.root)))
    assert spaced.run("sh", "-c", as_gemini_runs_it).out == "hook stop --agent gemini\n"


COMMENTED = """\
// Café rules
{
\t"docs": "https://example.com/*", /* "hooks": [] } */
\t"hooks": {
\t\t"AfterAgent": [
\t\t\t{"hooks": [{"type": "command", "command": "make lint"}]} // keep it quick ]
\t\t]
\t}
}
"""


@pytest.mark.parametrize(("bom", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_settings_keep_their_comments_and_their_layout(project, bom, line_end):
    file = project.app().write({".gemini/settings.json": ""}).root / ".gemini/settings.json"
    file.write_text(bom + COMMENTED, encoding="utf-8", newline=line_end)

    runs = [project.freshcheck("init", "--agent", "gemini", "--json") for _ in range(2)]

    assert not runs[1].json["written"]
    text = file.read_bytes().decode()
    assert text.startswith(bom + COMMENTED.partition(" // keep")[0].replace("\n", line_end))
    assert f", // keep it quick ]{line_end}\t\t\t{{" in text
    assert text.count("\n") == text.count(line_end)
    hooks = json_edit.loads(text.removeprefix(bom))["hooks"]
    assert {event: [g["hooks"][0]["command"] for g in hooks[event]] for event in hooks} == {
        "AfterAgent": ["make lint", "freshcheck hook stop --agent gemini"],
        "SessionStart": ["freshcheck hook start --agent gemini"],
    }


@pytest.mark.parametrize("indent", [2, 4, "\t"])
@pytest.mark.parametrize("hooks", [{}, {"hooks": {"other": []}}, {"hooks": {"stop": [1]}}])
def test_an_addition_is_laid_out_like_the_rest(indent, hooks):
    text = json.dumps({"a": "}", **hooks}, indent=indent)
    merged = json_edit.add(text, ["hooks", "stop"], [{"command": "x"}])

    assert json.loads(merged)["hooks"]["stop"][-1] == {"command": "x"}
    assert merged == json.dumps(json.loads(merged), indent=indent)


def test_cursor_is_not_looped_and_is_held_to_a_later_edit(project):
    project.app().commit().edit("logic.py")

    def follows_up(count):
        return "followup_message" in stop(project, {**CURSOR, "loop_count": count})

    assert follows_up(0)
    project.edit("logic.py", "newer", "newest")
    assert not follows_up(1) and not follows_up(1)
    project.edit("logic.py", "newest", "latest")
    assert follows_up(1) and not follows_up(2)


@pytest.mark.parametrize(
    "event", [{"permission_mode": "plan"}, {**CURSOR, "loop_count": 0, "status": "aborted"}]
)
def test_it_is_silent_in_plan_mode_and_after_an_abort(project, event):
    project.app().commit().edit("logic.py")
    assert stop(project, event) == {}


def test_the_person_is_told_of_a_waiver(project):
    project.app().commit().edit("logic.py")
    project.freshcheck("proof", "--waive", "logic.py", "--why", "needs the bank")
    assert "needs the bank" in stop(project, {"hook_event_name": "Stop"})["systemMessage"]


def test_the_instructions_reach_an_existing_claude_md(project):
    project.app().write({"CLAUDE.md": "Be brief."})
    for _ in range(2):
        assert project.freshcheck("init", "--agents").code == 0
    assert (project.root / "CLAUDE.md").read_text() == "Be brief.\n\n@AGENTS.md\n"
