"""What `doctor` predicts is held against what each reloader really does."""

import shlex

import pytest

from tests import apps
from tests.scratch import FAILED, STALE, free_port, wait_for

LOGIC = """
    import pathlib
    import module, shared

    read = lambda name: pathlib.Path(name).read_text()
    BOOT = {name: read(name) for name in ("config.json", ".env")}
    PLUGINS = len(list(pathlib.Path("plugins").glob("*.py")))

    def value(query):
        import lazy
        return {"module": module.V}
"""
EDITS = {
    "config.json": "config.json",
    ".env": ".env",
    "lazy.py": "lazy.py",
    "../library/shared.py": "../library/shared.py",
    "plugins": "plugins/b.py",
    "module.py": "module.py",
}


def prepare(project, server, flags=""):
    project.env["PYTHONPATH"] = str(project.beside("library").write({"shared.py": ""}).root)
    project.write(dict.fromkeys(["config.json", ".env", "lazy.py", "plugins/a.py"], ""))
    project.write({"module.py": "V = 0"}).app(server, LOGIC, reload=True)
    running = project.start(f"{project.command} {flags}", attached=True)
    # Once the reloader has been seen to work, it has had its first look at the files.
    project.reload(running, "module.py", "0", "11", lambda body: body["module"] == 11)
    return running


def boot(server):
    return wait_for(server.try_get).headers["Freshcheck-Boot"]


def append(project, name):
    with open(project.root / name, "a") as file:
        file.write("\n# more\n")


def assert_reloads(project, server, name):
    before = boot(server)
    # A poller takes a file that it sees for the first time as it is, so keep writing.
    wait_for(lambda: append(project, name) or is_replaced(server, before), f"a reload for {name}")


def is_replaced(server, before):
    try:
        return wait_for(lambda: boot(server) != before, timeout=2)
    except AssertionError:
        return False


@pytest.mark.long
@pytest.mark.parametrize("server", apps.RELOADERS)
def test_the_prediction(project, server):
    running = prepare(project, server)
    found = project.freshcheck("doctor", "--json")
    missed = {finding["path"] for finding in found.json["findings"]}
    assert found.verdict == FAILED and {"config.json", ".env"} <= missed <= EDITS.keys()

    before = boot(running)
    for name in missed:
        append(project, EDITS[name])
    # A twin boots and reloads meanwhile, so this reloader has had its chance, on any machine.
    prepare(project.beside("twin/shop"), server).stop()
    assert boot(running) == before
    for name in sorted(EDITS.keys() - missed - {"module.py"}):
        assert_reloads(project, running, EDITS[name])


@pytest.mark.long
@pytest.mark.parametrize("server", ["uvicorn", "gunicorn", "flask"])
def test_the_suggested_flag_works(project, server):
    running = prepare(project, server)
    fixes = {f["path"]: f["fix"] for f in project.freshcheck("doctor", "--json").json["findings"]}
    running.stop()
    running = project.start(f"{project.command} {fixes['config.json']}", attached=True)
    assert shlex.split(fixes["config.json"])[-1] == "config.json"
    assert_reloads(project, running, "config.json")
    wait_for(running.try_get)
    assert "config.json" not in project.freshcheck("doctor", "--json").out


def test_preload_a_second_copy_and_a_stranger(project):
    project.app("gunicorn", "import shared", reload=True).write({"src/shared.py": ""})
    project.env["PYTHONPATH"] = str(project.beside("copy").write({"shared.py": ""}).root)
    found = project.freshcheck("doctor", "--json", "--command", f"{project.command} --preload")
    assert {"preload", "copy"} <= {finding["kind"] for finding in found.json["findings"]}
    assert project.processes() == []
    stranger = project.beside("other").app().start()
    held = project.freshcheck("doctor", "--json", "--url", stranger.url)
    assert held.verdict == STALE and f"pid {stranger.process.pid}" in held.out


def test_what_is_missing_to_run_the_project(project):
    assert project.app().freshcheck("doctor").code == 0
    project.write({".python-version": "2.7\n", ".env": "IN_FILE=1"})
    project.write(
        {
            "freshcheck.toml": f"""
        command = "no-such-server"
        env = ["IN_FILE", "SHOP_URL", "PATH"]

        [[checks]]
        name = "database"
        ready = "tcp://127.0.0.1:{free_port()}"

        [[checks]]
        name = "tunnel"
        ready = "touch opened"
        unsafe = true
    """
        }
    )
    found = project.freshcheck("doctor", "--json").json["findings"]
    assert [(each["kind"], each["path"]) for each in found] == [
        ("command", "command"),
        ("variable", "SHOP_URL"),
        ("runtime", ".python-version"),
        ("service", "database"),
    ]
    assert not (project.root / "opened").exists()


def test_the_migrations_that_a_new_clone_lacks_are_one_finding(project):
    project.run("django-admin", "startproject", "shop", ".")
    project.edit("shop/settings.py", "INSTALLED_APPS = [", "INSTALLED_APPS = ['shop',")
    empty = "from django.db import migrations\nclass Migration(migrations.Migration): ..."
    project.write({f"shop/migrations/000{number}_step.py": empty for number in (1, 2, 3)})
    project.write({"shop/migrations/__init__.py": ""}).freshcheck("init")

    (finding,) = project.freshcheck("doctor", "--json").json["findings"]

    assert finding["reason"] == "is not applied to db.sqlite3, along with 2 more"
