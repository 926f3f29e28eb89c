"""A hand-started process that runs the project's code is judged, whatever its queue."""

import os
import sys
from pathlib import Path

import pytest

from freshcheck.services import cmdline
from freshcheck.services.own_code import OwnCode
from tests.scratch import FRESH, STALE, is_alive, wait_for

FILES = {
    "manage.py": "import django",
    "loop.py": "from shop import jobs",
    "tail.py": "import time",
    "shop/__init__.py": "",
    "shop/__main__.py": "from . import jobs",
    "shop/jobs.py": "from .words import WORD\nopen('mail.html')",
    "shop/words.py": "",
    "shop/views.py": "",
    "tests/test_jobs.py": "import shop.jobs",
    ".venv/pyvenv.cfg": "",
    ".venv/bin/shop-worker": "from shop.jobs import main",
    ".venv/bin/tool": "from tool import main",
}
EDITED = ["shop/words.py", "shop/views.py", "mail.html", "page.html"]
THROUGH_JOBS = {"shop/words.py", "mail.html"}


@pytest.mark.parametrize(
    ("line", "loaded"),
    [
        ("python loop.py", THROUGH_JOBS),
        ("Python -u loop.py", THROUGH_JOBS),
        ("python3.13t -m shop", THROUGH_JOBS),
        ("python -c 'import shop.jobs'", THROUGH_JOBS),
        ("python .venv/bin/shop-worker", THROUGH_JOBS),
        ("python .venv/bin/tool worker shop.jobs:broker", THROUGH_JOBS),
        ("python -m tool --app=shop.jobs.app worker", THROUGH_JOBS),
        ("python manage.py qcluster", set(EDITED)),
        ("python tail.py", set()),
        ("python", None),
        ("python -i loop.py", None),
        ("python manage.py shell_plus", None),
        ("python manage.py test", None),
        ("python -m flask --app shop shell", None),
        ("python -m pylsp --tcp", None),
        ("python -m ipykernel_launcher -f kernel.json", None),
        ("python .venv/bin/tool loop.py -p shop.jobs", None),
        ("python -m unittest tests.test_jobs.Case", None),
    ],
)
def test_which_code_a_command_line_runs(project, line, loaded):
    (program,) = cmdline.parse(line)
    code = OwnCode(program, project.write(FILES).root, project.root)
    assert program.is_python
    assert (code.may_have_loaded(EDITED) if code.is_run() else None) == loaded


LOOP = "import time, words\nprint('up', flush=True)\nwhile True: time.sleep(0.1)"


@pytest.mark.parametrize("python", ["python", "Python"])
def test_a_plain_loop_is_stale_for_its_own_code_and_is_never_stopped(project, python):
    project.app().write({"loop.py": LOOP, "words.py": "WORD = 'old'"}).commit()
    link = project.beside("framework").root / python
    link.symlink_to(os.path.realpath(sys.executable))
    loop = project.spawn(f"{link} loop.py")
    wait_for(lambda: "up" in loop.output(), "the loop")
    project.edit("logic.py")
    project.up()
    assert project.status().verdict == FRESH

    project.edit("words.py")
    status = project.status()
    assert status.verdict == STALE
    assert f"pid {loop.process.pid}" in status.json["stale"][0]["reason"]
    project.freshcheck("down", "--takeover")
    assert is_alive(loop.process.pid)


def test_a_framework_builds_worker_and_server_are_recognised(shop):
    project = shop.on("rq", service=False)
    link = Path(sys.executable).parent.parent
    framework = project.beside("framework").write({"pyvenv.cfg": (link / "pyvenv.cfg").read_text()})
    (framework.root / "lib").symlink_to(link / "lib")
    (framework.root / "bin").mkdir()
    (python := framework.root / "bin/Python").symlink_to(sys.executable)
    shop.worker = f"{python} {link}/bin/{shop.worker}"
    worker = shop.by_hand()
    server = project.start(f"{python} -m flask --app app run --port {{port}}")
    project.edit("tasks.py", "old gift", "new gift")
    status = project.status().json
    assert status["url"] == server.url
    assert status["services"] == [{"name": f"rq worker {worker.pid}", "state": "stale"}]
