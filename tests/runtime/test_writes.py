"""The app's own write is a write that happened, to that very file."""

import shutil

import pytest

from tests.scratch import FAILED, wait_for


def seen(server, path="/value"):
    reply = server.get(path)
    return reply.value, reply.state


def reading(name, before="", after=""):
    return "\n".join(
        (
            "import contextlib, os, shutil, sqlite3, threading, time",
            before,
            f"HELD = open({name!r}).read()",
            after,
            "value = lambda _: {'value': HELD}",
        )
    )


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("static-src/site.css", "shutil.rmtree('static')"),
        ("static/site.css", "shutil.rmtree('static'); shutil.copytree('static-src', 'static')"),
        ("static-src/site.css", "os.rename('static', 'static-old')"),
        ("static-src/site.css", "shutil.copy('static-src/site.css', 'static-src/site.css.min')"),
        ("shop.db-seed.json", "sqlite3.connect('shop.db').execute('create table t (x)')"),
        ("shop.db-seed.json", "with contextlib.suppress(OSError): open('shop.db-seed.json', 'x')"),
    ],
)
def test_work_on_a_like_name_excuses_nothing(project, name, action):
    project.write(dict.fromkeys(("static/a", "static-src/site.css", "shop.db-seed.json"), "old"))
    server = project.app(logic=reading(name, action)).start(attached=True)
    assert seen(server) == ("old", "fresh")
    project.edit(name)
    assert seen(server) == ("old", "stale")


@pytest.mark.parametrize("asked_first", [True, False])
@pytest.mark.parametrize("opening", ["open(N, 'r+')", "open(N, 'a+')", "open(N, 'a').close()"])
def test_opening_for_writing_is_not_writing(project, serve, mode, opening, asked_first):
    project.write({"settings.json": "old"})
    server = serve(reading("settings.json", after=f"N = 'settings.json'\nFILE = {opening}"))
    if asked_first:
        assert seen(server) == ("old", "fresh")
    else:
        project.status()
    project.edit("settings.json")
    assert seen(server) == ("old", "stale" if mode == "attached" else "unknown")


SAVING = """
FILE = open('settings.json', 'r+')
def save(query):
    FILE.seek(0), FILE.write(query['text']), FILE.flush()
    return {'value': 'saved'}
def append(query):
    with open('settings.json', 'a') as file:
        file.write('.')
    return {'value': HELD}
def later(query):
    def write():
        open('../go').read()
        FILE.write('more'), FILE.flush()
    threading.Thread(target=write).start()
    return {'value': 'started'}
"""


def test_writes_through_a_file_that_stays_open_are_the_apps(project, serve):
    project.write({"settings.json": "old"}).run("mkfifo", "../go")
    server = serve(reading("settings.json", after=SAVING))
    for text in ("one", "two"):
        assert seen(server, f"/save?text={text}") == ("saved", "fresh")
    server.get("/later")
    (project.root.parent / "go").write_text("")
    wait_for(lambda: (project.root / "settings.json").read_text() == "twomore")
    assert seen(server) == ("old", "fresh")
    project.edit("settings.json", "two", "six")
    assert seen(server)[1] != "fresh"


def test_appending_does_not_take_in_somebody_elses_edit(project):
    project.write({"settings.json": "old"})
    server = project.app(logic=reading("settings.json", after=SAVING)).up()
    assert seen(server, "/append") == ("old", "fresh")
    project.edit("settings.json")
    assert seen(server, "/append") == seen(server) == ("old", "stale")


def test_a_folder_that_the_app_builds_anew_and_swaps_in(project):
    rebuild = """
def rebuild(query):
    os.mkdir('draft')
    with open('draft/index.json', 'w') as file:
        file.write('built')
    shutil.rmtree('site')
    os.rename('draft', 'site')
    return {'value': 'done'}
"""
    project.write({"site/index.json": "old"})
    server = project.app(logic=reading("site/index.json", after=rebuild)).up()
    assert seen(server, "/rebuild") == ("done", "fresh")
    project.edit("site/index.json", "built", "edited")
    assert seen(server) == ("old", "stale")


CACHING = {
    "joblib": """
import joblib
cached = joblib.Memory("stored", verbose=0).cache(lambda key: helper())
""",
    "django": """
from django.conf import settings
from django.core.cache.backends.filebased import FileBasedCache
settings.configure()
files = FileBasedCache("stored", {})
files.set("booted", 1), files.clear()
cached = lambda key: files.get_or_set(key, helper)
""",
}
USING = "helper = lambda: 'old'\nvalue = lambda query: {'value': cached(query.get('key', ''))}"


@pytest.mark.parametrize("cache", CACHING)
def test_the_apps_own_file_cache_may_be_deleted_or_filled_by_another_process(project, cache):
    server = project.app(logic=CACHING[cache] + USING).up()
    for key in "abab":
        assert seen(server, f"/value?key={key}") == ("old", "fresh")
    project.freshcheck("down")
    server = project.up()
    for key in "abab":
        assert seen(server, f"/value?key={key}") == ("old", "fresh")
    assert project.run("python", "-c", "import logic; logic.cached('c')").code == 0
    assert project.status().json["stale"] == []
    shutil.rmtree(project.root / "stored")
    assert project.status().json["stale"] == []
    assert seen(server, "/value?key=a") == ("old", "fresh")


SETTINGS_LIBRARY = """
    import os

    def load(folder):
        os.makedirs(folder, exist_ok=True)
        return open(f"{folder}/config.yaml").read()
"""


def test_a_folder_that_a_library_makes_sure_of_and_only_reads_is_no_cache(project):
    site = project.beside("site-packages").write({"configuring.py": SETTINGS_LIBRARY})
    project.env["PYTHONPATH"] = str(site.root)
    logic = "import configuring\nV = configuring.load('conf')\nvalue = lambda _: {'value': V}"
    server = project.app(logic=logic).write({"conf/config.yaml": "old"}).up()
    assert seen(server) == ("old", "fresh")
    project.edit("conf/config.yaml")
    assert seen(server) == ("old", "stale")


def test_a_cache_of_the_apps_own_making_may_be_deleted(project):
    logic = """
from pathlib import Path
def cached(key):
    if not Path(f"{key}.memo").exists():
        Path(f"{key}.memo").write_text(helper())
    return Path(f"{key}.memo").read_text()
"""
    server = project.app(logic=logic + USING).up()
    assert seen(server, "/value?key=a") == ("old", "fresh")
    (project.root / "a.memo").unlink()
    assert seen(server, "/value?key=b") == ("old", "fresh")


MEMOS = {
    "joblib": CACHING["joblib"],
    "joblib, beyond the project": CACHING["joblib"].replace('"stored"', '"../stored"'),
    "by hand": """
from pathlib import Path
def cached(key):
    memo = Path("stored/answer.txt")
    if not memo.exists():
        memo.parent.mkdir(exist_ok=True)
        memo.write_text(helper())
    return memo.read_text()
""",
}


@pytest.mark.parametrize("cache", MEMOS)
def test_a_cache_on_disk_that_hides_an_edit_is_named(project, cache):
    logic = "from words import helper\n" + MEMOS[cache] + "value = lambda _: {'value': cached('')}"
    project.app(logic=logic).write({"words.py": "def helper():\n    return 'old'\n"})
    server = project.write({".gitignore": "*.pyc\nstored/\n"}).commit().up()
    assert seen(server) == ("old", "fresh")
    project.edit("words.py")
    probe = ("/value", "--expect", '$.value == "newer"')

    run = project.probe(*probe)
    assert (run.verdict, "stored/" in run.json["next"]) == (FAILED, True), run
