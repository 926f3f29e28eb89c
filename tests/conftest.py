import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.scratch", "tests.wire")

from tests.scratch import Project, user_environment  # noqa: E402
from tests.servers import mariadb, postgres, redis_url  # noqa: E402, F401
from tests.warm import Warm  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start a new Python for each command")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A plain `pytest` leaves out the long tests. With a path or with `-m`, it does as it is told.

    Of a test that has a project for each of its cases, all cases but the first are long.
    """
    known = set()
    for item in items:
        function = item.nodeid.partition("[")[0]
        if function in known and {"project", "machine"} & set(item.fixturenames):
            item.add_marker("long")
        known.add(function)
    if not (config.option.file_or_dir or config.option.markexpr):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session", autouse=True)
def _warm_command(request):
    if request.config.getoption("--cold"):
        yield
        return
    # Not under pytest's folder: a socket's path has to be short.
    with tempfile.TemporaryDirectory() as folder:
        Project.warm = Warm(Path(folder), user_environment())
        yield
        Project.warm.close()


@pytest.fixture
def project(tmp_path):
    """An empty scratch project. Every process that it starts ends with the test."""
    scratch = Project(tmp_path / "shop")
    yield scratch
    scratch.close()
