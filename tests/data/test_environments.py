"""Poetry, Pipenv and Hatch find the project's environment, although they run in a copy of it."""

import sys
import sysconfig

import pytest

from tests.data import shops
from tests.programs import require
from tests.scratch import VERIFIED

PROJECT = '[project]\nname = "shop"\nversion = "1"\n'
#: For each tool, its settings, how it makes an environment, and how it runs a program there.
TOOLS = {
    "poetry": (
        {"pyproject.toml": f"{PROJECT}[tool.poetry]\npackage-mode = false\n"},
        ("env", "use", sys.executable),
        "poetry -C api run python",
    ),
    "pipenv": (
        {"Pipfile": "[packages]\n"},
        ("--python", sys.executable),
        "cd api && pipenv run python",
    ),
    "hatch": (
        {"pyproject.toml": f"{PROJECT}[tool.hatch.envs.dev]\nskip-install = true\n"},
        ("env", "create", "dev"),
        "cd api && hatch run dev:python",
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("machine", ["linux"], indirect=True)
def test_the_old_code_gets_the_environment_that_is_named_after_the_project(machine, tool):
    require(tool)
    settings, making, python = TOOLS[tool]
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "XDG_DATA_HOME", "WORKON_HOME"):
        machine.env.pop(name, None)
    machine.env["HATCH_PYTHON"] = sys.executable
    api = machine.beside("shop/api").write(settings)
    api.env = machine.env
    made = api.run(tool, *making)
    assert made.code == 0, made
    (settings_file,) = machine.home.rglob("pyvenv.cfg")
    (packages,) = settings_file.parent.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "only_here.py").touch()
    logic = "import only_here\nvalue = lambda _: {'value': 'old'}"
    api.write({"app.py": shops.APP, "logic.py": logic})
    machine.configure(command=f"{python} -m flask run --port {{port}}").commit()
    machine.edit("api/logic.py")
    run = machine.probe("/value", "--changed", "$.value")
    assert run.verdict == VERIFIED, run
    assert "refused" not in run.out
