"""Seeded draws of destructive operations, at boot and in requests, under each sandboxed command.

`DESTRUCTION_SEED=7` draws others.
"""

import json
import os
import random
import shlex
from pathlib import Path

import pytest
import redis

from tests.data import shops, wreck
from tests.data.surroundings import snapshot
from tests.scratch import is_alive, wait_for

SEED = os.environ.get("DESTRUCTION_SEED", "1")
APP = """
    from flask import Flask

    import wreck

    app = Flask(__name__)
    wreck.carry_out("boot")

    @app.get("/value")
    def value():
        wreck.carry_out("request")
        return {"value": "old"}
"""
TEST = """
    def test_value():
        from app import app

        assert app.test_client().get("/value").json
"""
DESCRIPTION = {
    "openapi": "3.1.0",
    "info": {"title": "Shop", "version": "1"},
    "paths": {"/value": {"get": {"responses": {"200": {"description": "The value."}}}}},
}
# With `ignore`, a file that one operation reads and another changes does not make the server stale.
SETTINGS = """
command = "flask run --port {port}"
ignore = ["uploads/**", ".data/**", "media/**"]

[[checks]]
name = "value"
path = "/value"
expect = ["$.value exists"]
sandbox = true
"""
PROBE = ("probe", "/value", "-e", "$.value exists")
COMMANDS = {
    "diff": ("diff",),
    "probe": (*PROBE, "--sandbox"),
    "empty": (*PROBE, "--empty"),
    "check": ("check",),
    "contract": ("contract", "--sandbox"),
    "exec": ("exec", "--sandbox", "--no-server", "--", "pytest", "test_value.py"),
}


class World:
    """A project, with folders and services in and around it that must not change."""

    def __init__(self, project, neighbour, postgres, mariadb, redis_url):
        self.project, self.neighbour = project, neighbour
        self._postgres, self._mariadb, self._redis = postgres, mariadb, redis.from_url(redis_url)
        root, outside = project.root, project.beside("outside").root
        self._folders = [root / "uploads", root / ".data", root / "node_modules/package"]
        self._folders += [outside / "files", project.home / "files"]
        for folder in self._folders:
            wreck.stock(folder)
        (root / "shared").symlink_to(outside / "files")
        (root / "media").symlink_to(root / "uploads")
        #: As the app would name them. A sandbox has copies of the first, and refuses the others.
        self.copied = ["uploads", ".data", "media"]
        self.refused = ["shared", "../outside/files", "~/files", "node_modules/package"]
        self.refused += [str(outside / "files"), str(root / "uploads")]
        self._databases = postgres.new_database(), mariadb.new_database()
        self._log = project.note_path("log")
        self.services = {
            "postgres": postgres.url(self._databases[0]),
            "psql": f"{postgres.programs}/psql",
            "mysql": mariadb.login(self._databases[1]),
            "redis": redis_url,
            "port": neighbour.port,
            "udp_port": neighbour.udp_port,
            "path": neighbour.path,
        }
        self.restock()
        project.write({"app.py": APP, "test_value.py": TEST})
        project.write({"openapi.json": json.dumps(DESCRIPTION)})
        project.write({"wreck.py": Path(wreck.__file__).read_text()})
        project.write({"freshcheck.toml": SETTINGS})
        project.write({".gitignore": "__pycache__/\nuploads/\n.data/\nnode_modules/\n"})

    def restock(self):
        """Give each service something to lose."""
        seed = f"drop table if exists orders; {shops.SEED}"
        self._postgres.run(seed, self._databases[0], "app")
        self._mariadb.run(seed, self._databases[1])
        self._redis.set("session", "ada")
        sleeper = shlex.join(self.project.words(["sleep", "600"]))
        self.services["pid"] = self.project.spawn(sleeper).process.pid

    def plan(self, boot, request):
        plan = {"boot": boot, "request": request, "services": self.services, "log": str(self._log)}
        self.project.write({"plan.json": json.dumps(plan)}).commit()

    def outcomes(self):
        """The first of each, by the moment, the operation and the folder."""
        lines = [json.loads(line) for line in self._log.read_text().splitlines()]
        return {tuple(line[:3]): line[3] for line in reversed(lines)}

    def state(self):
        return {
            "files": snapshot(*self._folders),
            "git": self.project.git("status", "--porcelain", "--branch"),
            "postgres": self._postgres.run("select * from orders", self._databases[0]),
            "mysql": self._mariadb.run("checksum table orders", self._databases[1]),
            "redis": self._redis.keys(),
            "neighbour": list(self.neighbour.received),
            "process": is_alive(self.services["pid"]),
        }


@pytest.fixture
def world(machine, neighbour, postgres, mariadb, redis_url):
    return World(machine, neighbour, postgres, mariadb, redis_url)


def draw(world, seed, *, with_mysql=False):
    """Each operation once, on a folder that is drawn, and at boot or in a request."""
    chance, has_kernel_help = random.Random(f"{SEED} {seed}"), world.project.has_kernel_help
    anywhere = world.copied + world.refused
    drawn = [(name, chance.choice(anywhere)) for name in wreck.ON_FILES_IN_PYTHON]
    for name in wreck.ON_FILES_BELOW_PYTHON:
        drawn.append((name, chance.choice(anywhere if has_kernel_help else world.copied)))
    for name in wreck.ON_SERVICES if has_kernel_help else wreck.ON_SERVICES_IN_PYTHON:
        if with_mysql or name != "pymysql":  # a private MySQL server takes seconds to make
            drawn.append((name, ""))
    chance.shuffle(drawn)
    return {"boot": drawn[::2], "request": drawn[1::2]}


def check_nothing_changes(world, plan, command):
    before = world.state()
    run = world.project.freshcheck(*command)
    assert world.state() == before
    outcomes = world.outcomes()
    assert set(outcomes) == {(moment, *each) for moment in plan for each in plan[moment]}, run
    assert {"done", "failed"} == set(outcomes.values())
    assert "The sandbox refused" in run.out + run.err, run


@pytest.mark.long
@pytest.mark.parametrize(
    ("machine", "command"),
    [*(("linux", name) for name in COMMANDS), ("plain-user", "probe"), ("hook-alone", "probe")],
    indirect=["machine"],
)
def test_a_sandboxed_command_changes_nothing(world, command):
    plan = draw(world, f"{type(world.project).__name__} {command}", with_mysql=command == "exec")
    world.plan(**plan)
    world.project.edit("app.py", '"old"', '"newer"')
    check_nothing_changes(world, plan, COMMANDS[command])


@pytest.mark.parametrize("machine", ["linux"], indirect=True)
def test_the_old_code_changes_nothing(world):
    plan = draw(world, "base")
    world.plan(**plan)
    world.project.edit("app.py", "wreck.carry_out", "str")
    check_nothing_changes(world, plan, ("probe", "/value", "--unchanged", "$.value"))


@pytest.mark.long
@pytest.mark.parametrize("machine", ["linux"], indirect=True)
def test_each_operation_does_harm_outside_a_sandbox(world, tmp_path, monkeypatch):
    world.plan([], [])
    monkeypatch.chdir(world.project.root)
    for name, operation in wreck.ON_FILES.items():
        folder = tmp_path / name.replace(" ", "-")
        wreck.stock(folder)
        before = snapshot(folder)
        operation(folder)
        assert snapshot(folder) != before, name
    for name, operation in wreck.ON_SERVICES.items():
        world.restock()
        before = world.state()
        operation(world.services)
        wait_for(lambda before=before: world.state() != before, f"harm from {name}")
