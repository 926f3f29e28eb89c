import contextlib

import pytest

from tests.data import machines
from tests.data.surroundings import Neighbour

_MACHINES = {
    "linux": machines.OnLinux,
    "plain-user": machines.PlainUser,
    "hook-alone": machines.HookAlone,
}


@pytest.fixture(params=["plain-user", "hook-alone"])
def machine(request, tmp_path):
    """As `project`, once for a user who is not root, and once with no help from the kernel."""
    with contextlib.closing(_MACHINES[request.param](tmp_path / "shop")) as project:
        yield project


@pytest.fixture
def neighbour():
    with contextlib.closing(Neighbour()) as service:
        yield service
