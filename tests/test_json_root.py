"""Every `--json` result names the checkout that it is about."""

import json

import click
import pytest

from freshcheck.cli.group import cli

ARGUMENTS = {"completion": ["bash"], "exec": ["true"], "probe": ["/value"], "run": ["true"]}


def commands(group=cli):
    """The words of each command. `mcp` speaks a protocol of its own, and is tested with that."""
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from ([name, *words] for words in commands(command))
        elif name != "mcp":
            yield [name]


@pytest.mark.long
def test_every_command_names_the_root_from_a_subfolder(project):
    project.app().commit().edit("logic.py")
    inside = project.beside(f"{project.root.name}/inside")

    for words in commands():
        result = inside.freshcheck(*words, "--json", *ARGUMENTS.get(words[0], ()))
        assert result.json["root"] == str(project.root), words


@pytest.mark.parametrize("flags", [[], ["--no-such-flag"]], ids=["settings", "flag"])
def test_every_error_names_the_root(project, flags):
    project.configure(no_such_key=1).commit()

    for words in commands():
        result = project.freshcheck(*words, "--json", *flags, *ARGUMENTS.get(words[0], ()))
        assert result.json["root"] == str(project.root), words


@pytest.mark.parametrize("hook", ["start", "stop", "commit"])
def test_a_hook_names_the_project_that_it_was_given(project, hook):
    other = project.beside("other").app().commit()

    def root(folder):
        return project.freshcheck("hook", hook, "--json", "--project", folder).json["root"]

    assert root("../other") == str(other.root)
    assert root("../missing") is None


def test_a_hook_names_the_project_of_its_event_even_in_an_error(project):
    other = project.beside("other").configure(no_such_key=1).commit()
    event = json.dumps({"cwd": str(other.root)})

    result = project.freshcheck("hook", "stop", "--json", input=event).json

    assert "no-such-key" in result["error"]
    assert result["root"] == str(other.root)
