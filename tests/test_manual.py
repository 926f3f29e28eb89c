"""The README, the first steps and the task page print what their commands really print.

A section names an example app by a link, or keeps that of the section before. Its `diff` blocks
are applied and its `sh` blocks run. In a `console` block, each command's output is compared.
With UPDATE_MANUAL=1 the pages are rewritten instead.

On every other page, the commands and the settings must at least parse.
"""

import os
import re
import shlex
import shutil
from dataclasses import replace

import click
import pytest

from freshcheck.checks.declared import read_checks
from freshcheck.cli.group import cli
from freshcheck.cli.step_flags import PARAMETERS
from freshcheck.client.variables import names_in
from freshcheck.config import load_config
from freshcheck.invocation import Invocation
from freshcheck.verify.steps.logins import read_login
from freshcheck.verify.steps.parsing import read_steps, without_defaults
from tests.scratch import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    *sorted(REPOSITORY.glob("docs/*.md")),
    *sorted(REPOSITORY.glob("src/freshcheck/setup/agent_files/*.md")),
]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
VARYING = re.compile(r"build \S+|boot \w+|loaded \S+Z|127\.0\.0\.1:\d+|\d{8}_\d{4}")


def sections():
    example, setup = None, []
    for page in ("README.md", "docs/tasks.md"):
        for text in re.split(r"^(?=## )", (REPOSITORY / page).read_text(), flags=re.M):
            blocks = BLOCK.findall(text)
            kinds = [kind for kind, _ in blocks]
            if "diff" not in kinds:
                continue
            first_edit = kinds.index("diff")
            if named := re.search(r"examples/(\w+)\)", text):
                example, setup = named[1], blocks[:first_edit]
            title = text.partition("\n")[0].lstrip("# ")
            yield pytest.param(page, example, setup, blocks[first_edit:], id=title)


def apply(project, diff):
    header, *lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] in side) for side in (" -", " +"))
    project.edit(header.removeprefix("--- ").strip(), old, new)


def run(project, command):
    done = project.run("sh", "-c", command)
    assert done.code == (4 if done.out.startswith("unproven") else 0), (command, done)
    return done.out


def follow(project, page, blocks):
    for kind, text in blocks:
        if kind == "diff":
            apply(project, text)
        elif kind == "sh":
            done = project.run("sh", "-ec", text)
            assert done.code == 0, (text, done)
        elif kind == "console":
            commands = re.findall(r"^\$ (.*)", text, re.M)
            printed = "\n".join(f"$ {command}\n{run(project, command)}" for command in commands)
            if os.environ.get("UPDATE_MANUAL"):
                file = REPOSITORY / page
                file.write_text(file.read_text().replace(text, printed))
            else:
                assert VARYING.sub("", printed) == VARYING.sub("", text)


@pytest.mark.parametrize(("page", "example", "setup", "blocks"), list(sections()))
def test_a_task_goes_as_the_manual_shows(request, project, page, example, setup, blocks):
    litter = shutil.ignore_patterns("__pycache__", ".freshcheck", "*.sqlite3")
    source = REPOSITORY / "examples" / example
    shutil.copytree(source, project.root, ignore=litter, dirs_exist_ok=True)
    if example == "rq_mailer":
        project.env["REDIS_URL"] = request.getfixturevalue("redis_url")
    project.commit()

    follow(project, page, (*setup, *blocks))


@pytest.mark.long
def test_getting_started_goes_as_it_shows(project):
    page = "docs/getting-started.md"
    for name in ("app.py", "test_app.py"):
        shutil.copy(REPOSITORY / "examples/flask_shop" / name, project.root)
    project.commit()

    follow(project, page, BLOCK.findall((REPOSITORY / page).read_text()))

    assert project.processes() == []


def shown(find):
    return [
        pytest.param(each, id=f"{page.name}: {each[:50]}")
        for page in PAGES
        for each in dict.fromkeys(find(page.read_text()))
    ]


def commands_in(text):
    blocks = "".join(block for kind, block in BLOCK.findall(text) if kind in ("sh", "console"))
    lines = re.findall(r"^(?:\$ )?(freshcheck .*)", blocks.replace("\\\n", " "), re.M)
    return lines + re.findall(r"`(freshcheck\s+[a-z][^`]*)`", BLOCK.sub("", text))


def settings_in(text):
    return [block for kind, block in BLOCK.findall(text) if kind == "toml"]


def with_variables_of(text, root):
    return replace(load_config(root), environ=dict.fromkeys(names_in(text), "value"))


@pytest.mark.parametrize("line", shown(commands_in))
def test_a_command_that_is_shown_parses(line, tmp_path):
    line = line.replace("$(pbpaste)", "curl http://localhost/").partition(" > ")[0]
    command, words = cli, shlex.split(line, comments=True)[1:]
    while words and isinstance(command, click.Group) and not words[0].startswith("-"):
        command = command.get_command(None, words.pop(0))
        assert command, "no such command"
    if not words:  # only its name is mentioned
        return

    flags = command.make_context(command.name, words).params

    if command.name == "probe" and "..." not in line:
        first = without_defaults({key: flags[key] for key in ("path", *PARAMETERS)})
        invocation = Invocation(with_variables_of(line, tmp_path), tmp_path)
        assert read_steps(invocation, [first, *flags["then"]])


@pytest.mark.parametrize("text", shown(settings_in))
def test_settings_that_are_shown_are_valid(text, tmp_path):
    name = "pyproject.toml" if "tool.freshcheck" in text else "freshcheck.toml"
    (tmp_path / name).write_text(text)
    config = with_variables_of(text, tmp_path)

    assert len(read_checks(config)) == text.count("checks]]")
    assert all(read_login(config, name).steps for name in config.logins or ())
