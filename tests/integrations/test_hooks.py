"""The hooks, as Claude Code calls them."""

import json
import re
import shlex

import pytest

from tests.scratch import FAILED, VERIFIED

SHOP = """
    from flask import Flask

    app = Flask(__name__)


    @app.get("/users/<int:id>")
    def user(id):
        return {"name": "old"}
"""


def stop(project, **event):
    """The reason for a block, or None."""
    event = {"hook_event_name": "Stop", "cwd": str(project.root), **event}
    run = project.freshcheck("hook", "stop", input=json.dumps(event))
    assert (run.code, run.err) == (0, ""), run
    if "decision" not in run.out:
        return None
    assert run.json["decision"] == "block"
    return run.json["reason"]


def test_it_blocks_once_and_the_probe_that_it_names_clears_it(project):
    project.write({"app.py": SHOP}).commit()
    assert stop(project) is None
    project.edit("app.py")

    reason = stop(project)

    assert "app.py:8" in reason
    assert stop(project, stop_hook_active=True) is None
    assert "`freshcheck verify`" in reason
    assert project.freshcheck("verify").code == 4
    named = shlex.split(re.search("`freshcheck (.*?)`", stop(project))[1])
    assert project.freshcheck(*named, "--json").verdict == VERIFIED
    assert stop(project) is None
    project.edit("app.py", "newer", "newest")
    assert stop(project)


def test_docs_tests_and_comments_are_no_edit_before_or_after_a_pass(project):
    def scribble(word):
        project.write({"README.md": word, "docs/conf.py": word, "tests/test_a.py": word})
        project.edit("logic.py", "def ", f"# {word}\ndef ")

    project.app().commit()
    scribble("one")
    assert stop(project) is None

    project.edit("logic.py")
    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED
    scribble("two")

    assert stop(project) is None


def test_a_failed_run_does_not_clear_it_and_a_passing_check_does(project):
    project.app().write({"other.py": "A = 1"})
    with (project.root / "freshcheck.toml").open("a") as file:
        file.write('[[checks]]\nname = "a"\npath = "/value"\nexpect = ["$.value exists"]\n')
    project.commit().edit("logic.py")
    project.edit("other.py", "1", "2")
    assert stop(project).count("`freshcheck verify`") == 1

    assert project.probe("/value", "-e", "$.value == 1").verdict == FAILED
    assert "`failed`" in stop(project)

    assert project.freshcheck("check", "--json").verdict == VERIFIED
    assert "other.py" in stop(project) and "logic.py" not in stop(project)

    project.edit("other.py", "2", "1")
    assert stop(project) is None


def test_outside_git_it_goes_by_the_last_pass(project):
    assert stop(project.app()) is None
    assert project.probe("/value", "-e", "$.value exists").verdict == VERIFIED
    assert stop(project) is None

    project.edit("logic.py")

    assert "freshcheck probe --expect '$.value exists' /value" in stop(project)


def test_a_project_with_no_server_is_left_in_peace(project):
    project.write({"tool.py": "def old(): ..."}).commit().edit("tool.py")

    assert stop(project) is None
    assert not (project.root / ".freshcheck").exists()


def test_the_project_is_found_when_the_agent_has_left_it(project):
    project.app().commit().edit("logic.py")
    elsewhere = project.beside("elsewhere")
    elsewhere.env["CLAUDE_PROJECT_DIR"] = str(project.root)

    assert "logic.py" in stop(elsewhere)


def test_an_error_never_has_the_exit_code_that_blocks(project):
    project.write({"freshcheck.toml": "comand = 1"})

    runs = [project.freshcheck("hook", "stop", input=text) for text in ("{}", "[")]
    runs.append(project.freshcheck("hook", "stop", "--project", ".", input="[]"))
    runs.append(project.freshcheck("hook", "stop", "--project", "missing", input="{}"))

    assert [(run.code, run.out) for run in runs] == [(1, "")] * 4
    assert "Did you mean `command`" in runs[0].err and "JSON object" in runs[1].err


def test_the_stop_hook_stays_off_the_slow_imports(project):
    project.app().commit().edit("logic.py")
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"

    run = project.freshcheck("hook", "stop")

    imported = {line.rpartition("|")[2].strip() for line in run.err.splitlines()}
    assert run.json["decision"] == "block" and "freshcheck.receipts.storage" in imported
    slow = {"click", "httpx", "psutil", "tomlkit", "freshcheck.probe", "freshcheck.services"}
    assert not imported & slow


def test_the_start_hook_names_a_stale_server(project):
    server = project.app().commit().up()
    project.edit("logic.py")

    run = project.freshcheck("hook", "start", input='{"source": "startup"}')

    assert run.code == 0 and len(run.out.splitlines()) <= 6
    assert f"{server.url} is stale: logic.py" in run.out and "git main, dirty" in run.out


@pytest.mark.parametrize(
    ("source", "reflog"), [("fork", "commit: Work"), ("resume", "export from jj")]
)
def test_work_stays_in_the_proof_whoever_commits_it_and_however_it_goes_on(project, source, reflog):
    project.app().commit()
    project.freshcheck("hook", "start", input='{"source": "startup"}')
    project.edit("logic.py")
    project.git("add", "-A")
    tree = project.git("write-tree").strip()
    commit = project.git("commit-tree", tree, "-p", "HEAD", "-m", "Work").strip()
    project.git("update-ref", "-m", reflog, "HEAD", commit)
    project.freshcheck("hook", "start", input=json.dumps({"source": source}))
    assert "logic.py" in stop(project)


def test_copilot_in_vs_code_is_answered_in_its_own_form_through_claudes_settings(project):
    project.app().commit().edit("logic.py")
    event = {"hook_event_name": "Stop", "session_id": "a", "timestamp": "2026-01-01T00:00:00Z"}
    run = project.freshcheck("hook", "stop", "--agent", "claude", input=json.dumps(event))
    assert run.json["hookSpecificOutput"]["decision"] == "block"
