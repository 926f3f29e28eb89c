"""Poetry and Pipenv find the project's virtual environment, although they run in a copy of it."""

import sys
import sysconfig
from pathlib import Path

import pytest

from tests.data import shops
from tests.programs import require
from tests.scratch import VERIFIED

POETRY = '[project]\nname = "shop"\nversion = "1"\n[tool.poetry]\npackage-mode = false\n'
MAKING = {"poetry": ("env", "use", sys.executable), "pipenv": ("--python", sys.executable)}


@pytest.mark.parametrize(
    ("tool", "runner"),
    [("poetry", "poetry -C api run"), ("pipenv", "cd api && pipenv run")],
)
@pytest.mark.parametrize("machine", ["linux"], indirect=True)
def test_the_old_code_gets_the_environment_that_is_named_after_the_project(machine, tool, runner):
    require(tool)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "XDG_DATA_HOME", "WORKON_HOME"):
        machine.env.pop(name, None)
    api = machine.beside("shop/api")
    api.env = machine.env
    api.write({"pyproject.toml": POETRY} if tool == "poetry" else {"Pipfile": "[packages]\n"})
    made = api.run(tool, *MAKING[tool])
    assert made.code == 0, made
    (packages,) = Path(machine.home).rglob("virtualenvs/*/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "only_here.py").touch()
    logic = "import only_here\nvalue = lambda _: {'value': 'old'}"
    api.write({"app.py": shops.APP, "logic.py": logic})
    machine.configure(command=f"{runner} python -m flask run --port {{port}}").commit()
    machine.edit("api/logic.py")
    run = machine.probe("/value", "--changed", "$.value")
    assert run.verdict == VERIFIED, run
    assert "refused" not in run.out
