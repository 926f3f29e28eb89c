"""The README's commands work as written. Its demonstration and installs have tests of their own."""

import re
import shutil

from tests.scratch import REPOSITORY

README = (REPOSITORY / "README.md").read_text()


def test_the_first_commands_in_a_project(project):
    shutil.copy(REPOSITORY / "examples/flask_shop/app.py", project.root)
    project.commit()
    blocks = "".join(re.findall(r"```sh(.*?)```", README, re.S))
    commands = re.findall(r"^freshcheck .*", blocks, re.M)
    assert len(commands) == 5
    for command in commands:
        done = project.run("sh", "-c", command)
        assert done.code == 0, (command, done)
    assert project.processes() == []


def test_the_test_command_is_the_one_that_ci_runs():
    (command,) = re.findall(r"^(uv run pytest.*?)\s+#", README, re.M)
    assert command in (REPOSITORY / ".ci/run").read_text().splitlines()


def test_every_file_that_the_architecture_names_exists():
    page, source = (REPOSITORY / "docs/architecture.md").read_text(), REPOSITORY / "src/freshcheck"
    named = set(re.findall(r"`(\w[\w/]*(?:\.py|/))`", page))
    assert len(named) > 50
    named -= {name for name in named if (REPOSITORY / name).exists()}
    assert [name for name in named if not any(source.rglob(name.rstrip("/")))] == []


def test_every_link_between_the_pages_leads_somewhere():
    for page in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert not anchor or anchor in slugs, (page.name, file, anchor)
