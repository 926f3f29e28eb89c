"""The files for other tools, put to those tools."""

import shutil

import pytest
import yaml

from tests import programs
from tests.scratch import REPOSITORY, UNPROVEN, VERIFIED

INTEGRATIONS = REPOSITORY / "integrations"
ACTION = INTEGRATIONS / "github-action"


def test_what_init_installs_is_what_integrations_shows(project):
    project.app().freshcheck("init", "--agents")

    for name in ("settings.json", "skills/freshcheck/SKILL.md"):
        shown = (INTEGRATIONS / "claude-code" / name).read_text()
        assert (project.root / ".claude" / name).read_text() == shown
    section = (INTEGRATIONS / "claude-code/agents-section.md").read_text()
    assert section in (project.root / "AGENTS.md").read_text()
    assert yaml.safe_load(shown.split("---")[1])["name"] == "freshcheck"


@pytest.mark.long
def test_pre_commit_refuses_a_canary_and_an_edit_with_no_receipt(project):
    clone = project.beside("clone")
    litter = shutil.ignore_patterns("__pycache__")
    shutil.copytree(REPOSITORY / "src", clone.root / "src", ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, clone.root)
    clone.commit()
    project.app().commit().edit("logic.py", "    return", '    canary("here")\n    return')
    project.edit("logic.py", "def ", "from freshcheck import canary\ndef ")
    project.edit("logic.py")
    project.git("add", "-A")
    project.env["PRE_COMMIT_HOME"] = str(project.root.parent / "pre-commit")

    run = project.run("pre-commit", "try-repo", str(clone.root))

    assert run.code == 1, run
    assert "freshcheck-canary\n- exit code: 1\n\nlogic.py:3  here" in run.out
    assert "freshcheck-receipt\n- exit code: 4\n\nunproven" in run.out


def test_a_commit_may_go_ahead_once_the_edit_has_passed(project):
    project.app().commit().edit("logic.py")
    project.git("add", "-A")
    assert project.freshcheck("hook", "commit", "--json").verdict == UNPROVEN

    assert project.probe("/value", "-e", '$.value == "newer"').verdict == VERIFIED

    assert project.freshcheck("hook", "commit").code == 0


def test_actionlint_accepts_the_workflow_and_knows_the_inputs_of_the_action(project):
    actionlint = programs.require("actionlint")
    shutil.copytree(ACTION, project.root / "vendor/freshcheck/integrations/github-action")
    project.write({".github/workflows/check.yml": (ACTION / "workflow.yml").read_text()}).commit()

    run = project.run(actionlint)
    project.edit(".github/workflows/check.yml", "args:", "arguments:")

    assert run.code == 0, run
    assert 'input "arguments" is not defined' in project.run(actionlint).out


@pytest.mark.long
def test_the_action_writes_its_own_receipt_to_the_summary(project):
    [step] = yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]
    summary, output = project.root.parent / "summary", project.root.parent / "output"
    check = '[[checks]]\nname = "is old"\npath = "/value"\nexpect = [\'$.value == "old"\']\n'
    with (project.app().root / "freshcheck.toml").open("a") as file:
        file.write(check)
    project.env |= {"GITHUB_STEP_SUMMARY": str(summary), "GITHUB_OUTPUT": str(output)}
    project.env["GITHUB_ACTION_PATH"] = str(ACTION)

    def act(**inputs):
        summary.write_text("")
        for variable, expression in step["env"].items():
            project.env[variable] = inputs.get(expression.split()[1].removeprefix("inputs."), "")
        run = project.run("bash", "-c", step["run"])
        assert output.read_text().endswith(f"exit-code={run.code}\n"), run
        return run.code, summary.read_text().splitlines()[0]

    assert act(checks="is old\n", args="--timeout 60") == (0, "### freshcheck: verified")
    assert act(checks="$(true)") == (2, "### freshcheck: no receipt")
    project.commit().edit("logic.py")
    assert act() == (1, "### freshcheck: failed")
    assert "freshcheck diff:" not in summary.read_text()
    assert act(args="--base HEAD") == (1, "### freshcheck: failed")
    assert '```diff\n~ $.value  "old" -> "newer"\n```' in summary.read_text()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("p", ["probe", "proof", "ps"]),
        ("hook st", ["start", "stop"]),
        ("probe --restart n", ["never"]),
    ],
)
def test_bash_completes(project, line, offered):
    script = f"""
        eval "$(freshcheck completion bash)"
        COMP_WORDS=(freshcheck {line}) COMP_CWORD={len(line.split())}
        _freshcheck_completion freshcheck
        echo "${{COMPREPLY[@]}}"
    """

    assert project.run("bash", "-c", script).out.split() == offered
