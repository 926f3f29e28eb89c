"""`up --watch`: the boot is done before the probe asks for it."""

import contextlib
import fcntl
import random
import threading

import pytest

from tests.data import shops
from tests.scratch import FAILED, UNREACHABLE, VERIFIED, is_alive, wait_for

# Each process notes its boot, and counts the requests that it has served.
LOGIC = """
    import fcntl, itertools, os, pathlib

    with open(os.environ["BOOTS"], "a") as boots:
        print(os.getpid(), file=boots, flush=True)
        fcntl.flock(boots, fcntl.LOCK_SH)  # a test may hold the boot here
    served = itertools.count()

    def value(query):
        return {"value": "old", "served": next(served), "flag": os.environ.get("FLAG")}
"""
CLEAN = ("--expect", "$.served == 0")
NEWER = ("/value", "--expect", '$.value == "newer"', *CLEAN)


@pytest.fixture
def boots(project):
    log = project.note_path("boots")
    log.touch()
    project.env["BOOTS"] = str(log)
    return lambda: len(log.read_text().split())


def watched(project, server="wsgiref", **settings):
    return project.app(server, LOGIC, **settings).commit().up("--watch")


def edit_and_boot(project, boots):
    before = boots()
    project.edit("logic.py", '"old"', '"newer"')
    wait_for(lambda: boots() > before and project.status().code == 0)


@pytest.mark.long
def test_a_probe_uses_the_process_that_the_edit_started(project, boots):
    watched(project)
    edit_and_boot(project, boots)

    assert project.probe(*NEWER).verdict == VERIFIED
    assert boots() == 2
    assert project.probe(*NEWER).verdict == VERIFIED
    assert boots() == 3

    assert project.freshcheck("down").code == 0
    assert project.processes() == project.watchers() == []


# gunicorn listens before its worker has booted, so what the watcher asks meanwhile arrives late.
@pytest.mark.long
@pytest.mark.parametrize("server", ["wsgiref", "gunicorn"])
def test_a_probe_waits_for_the_rest_of_a_boot(project, boots, server):
    watched(project, server)
    # A lock, since a file that goes during the boot would be an input that changed.
    with open(project.env["BOOTS"]) as hold:
        fcntl.flock(hold, fcntl.LOCK_EX)
        project.edit("logic.py", '"old"', '"newer"')
        wait_for(lambda: boots() == 2)

        probe = project.spawn("""freshcheck probe /value -e '$.value == "newer"'""")
        wait_for((project.root / ".freshcheck/ticket.json").exists)

    assert (probe.process.wait(), boots()) == (0, 2), probe.output()


@pytest.mark.parametrize("server", ["wsgiref", "gunicorn"])
def test_a_process_that_has_served_is_replaced(project, boots, server):
    running = watched(project, server)
    edit_and_boot(project, boots)
    used = running.get().headers["Freshcheck-Boot"]

    run = project.probe(*NEWER)

    assert run.verdict == VERIFIED
    assert run.json["after"]["stamp"]["boot"] != used


def test_a_probe_of_a_constant_uses_the_process_that_the_edit_started(project, boots):
    project.app("wsgiref", LOGIC.replace('"old"', "VALUE") + '    VALUE = "old"\n')
    running = project.commit().up("--watch")
    edit_and_boot(project, boots)
    clean = project.status().json["stamp"]["boot"]

    run = project.probe(*NEWER)

    assert (run.verdict, run.json["ground"]) == (VERIFIED, "used")
    assert running.get().headers["Freshcheck-Boot"] == clean


def test_a_probe_with_another_environment_gets_a_watcher_that_has_it(project, boots):
    running = watched(project)
    project.env["FLAG"] = "on"

    assert project.probe("/value", "--expect", '$.flag == "on"').verdict == VERIFIED
    assert len(project.watchers()) == 1
    project.edit("logic.py", '"old"', '"newer"')
    assert running.get().json == {"value": "newer", "served": 0, "flag": "on"}


def test_a_file_that_only_the_shell_reads_costs_a_restart(project, boots):
    project.write({".dev/flags.sh": "export FLAG=old"}).app("wsgiref", LOGIC)
    project.configure(command=f". ./.dev/flags.sh; exec {project.command}").commit().up("--watch")
    project.edit(".dev/flags.sh")

    run = project.probe("/value", "--expect", '$.flag == "newer"', "--require", "none")

    assert run.verdict == VERIFIED, run


def test_it_outlasts_a_boot_that_fails(project, boots):
    running = watched(project)
    project.edit("logic.py", "itertools.count()", "1 / 0")

    run = project.probe(*NEWER)
    assert run.verdict == UNREACHABLE
    assert "ZeroDivisionError" in run.out
    assert "ZeroDivisionError" in project.freshcheck("logs").out

    project.edit("logic.py", "1 / 0", "itertools.count()")
    assert running.get().value == "old"


def test_it_takes_over_from_a_plain_up(project, boots):
    plain = project.app("wsgiref", LOGIC).commit().up()

    assert project.up("--watch").port == plain.port
    assert project.up("--watch").port == plain.port
    assert boots() == 2


DJANGO = {
    "site_app.py": """
        import functools
        from django.conf import settings
        from django.core.wsgi import get_wsgi_application
        from django.http import HttpResponse
        from django.template.loader import get_template
        from django.urls import path

        engine = {"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": ["t"]}
        settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], TEMPLATES=[engine])
        kept = functools.cache(get_template)
        urlpatterns = [
            path("page", lambda request: HttpResponse(get_template("page.html").render())),
            path("kept", lambda request: HttpResponse(kept("page.html").render())),
        ]
        app = get_wsgi_application()
    """
}
FLASK = {
    "site_app.py": """
        import functools
        from flask import Flask, render_template

        app = Flask(__name__, template_folder="t")
        kept = functools.cache(app.jinja_env.get_template)
        app.add_url_rule("/page", "page", lambda: render_template("page.html"))
        app.add_url_rule("/kept", "kept", lambda: kept("page.html").render())
    """
}
WAITRESS = "waitress-serve --listen 127.0.0.1:{port} site_app:app"


@pytest.mark.parametrize("files", [DJANGO, FLASK], ids=["django", "jinja"])
def test_a_template_edit_empties_the_cache_unless_the_app_keeps_the_template(project, files):
    project.write({**files, "t/page.html": "old"}).configure(command=WAITRESS)
    running = project.commit().up("--watch")
    boot = running.get("/page").headers["Freshcheck-Boot"]

    project.edit("t/page.html")
    reply = running.get("/page")
    assert (reply.body, reply.state, reply.headers["Freshcheck-Boot"]) == (b"newer", "fresh", boot)

    assert running.get("/kept").body == b"newer"
    project.edit("t/page.html", "newer", "newest")
    reply = running.get("/kept")
    assert (reply.body, reply.state) == (b"newest", "fresh")
    assert reply.headers["Freshcheck-Boot"] != boot


def test_a_page_that_the_app_memoised_does_not_outlive_its_template(project):
    app = """
        import flask, functools

        app = flask.Flask(__name__)
        app.get("/page")(functools.cache(lambda: flask.render_template("page.html", name="Ada")))
    """
    project.write({"app.py": app, "templates/page.html": "<h1>An old {{ name }}</h1>"})
    running = project.configure(command="flask run --port {port}").commit().up("--watch")
    assert b"old" in running.get("/page").body

    project.edit("templates/page.html")

    assert b"newer" in running.get("/page").body


def test_a_cached_fragment_does_not_outlive_its_template(project):
    page = "{% load cache %}{% cache 600 part %}old{% endcache %}"
    project.write({**DJANGO, "t/page.html": page}).configure(command=WAITRESS)
    running = project.commit().up("--watch")
    assert running.get("/page").body == b"old"

    project.edit("t/page.html")

    assert running.get("/page").body == b"newer"


@pytest.mark.long
def test_no_race_of_edits_undos_and_requests_gets_a_pass_from_other_content(project, boots):
    running, chance = watched(project), random.Random(7)
    source = (project.root / "logic.py").read_text()

    def save(value):
        (project.root / "logic.py").write_text(source.replace('"old"', f'"{value}"'))

    def disturb(moves):
        for pause, move in moves:
            threading.Event().wait(pause)  # no condition to wait for: the point is to miss it
            if move == "request":
                with contextlib.suppress(OSError):
                    running.try_get()
            else:
                save(move)

    for number in range(8):
        final = f"v{number}"
        moves = [chance.choice(["old", "other", final, "request"]) for _ in range(4)]
        disturb([(chance.random() / 5, move) for move in moves])
        save(final)
        # What the process held a moment ago must not pass, and what the disk holds must.
        wrong = number % 2 == 1
        expect = f'$.value != "{final}"' if wrong else f'$.value == "{final}"'
        run = project.probe("/value", "--expect", expect, *CLEAN)
        assert run.verdict == (FAILED if wrong else VERIFIED), run

        save("other")
        late = [(chance.random() / 3, move) for move in ("request", "old", "request", "other")]
        racer = threading.Thread(target=disturb, args=(late,))
        racer.start()
        run = project.probe("/value", "--expect", f'$.value == "{final}"')
        racer.join()
        assert run.code != 0, run


CHANGED = ("/value", "--changed", "$.value", "--unchanged", "$.flag")


def test_each_comparison_gets_a_base_with_no_memory_and_todays_data(project):
    logic = """
        import pathlib

        SEEN = []

        def value(query):
            SEEN.append(1)
            rows = pathlib.Path("rows.db").read_text()
            return {"value": "old", "flag": rows, "limited": len(SEEN) > 2}
    """
    project.write({".gitignore": "__pycache__/\n*.db\n", "rows.db": "one"})
    project.app(logic=logic).commit().up("--watch")
    project.edit("logic.py")
    assert project.probe(*CHANGED).verdict == VERIFIED

    project.write({"rows.db": "two"})

    assert project.probe(*CHANGED).verdict == VERIFIED
    assert project.probe("/value", "--changed", "$.limited").verdict == FAILED
    assert not [p for p in project.processes() if "FRESHCHECK_ORIGINAL" in p.environ()]


def test_rows_that_came_after_the_early_boot_are_no_change(project, postgres):
    name = shops.on_postgres(project, postgres)
    logic = """
        from store import run

        COUNT = run("select count(*) from orders")
        value = lambda method: {"value": "old", "count": COUNT}
    """
    project.write({"logic.py": logic}).commit().edit("logic.py")
    project.up("--watch")
    postgres.run("insert into orders values ('jam')", name)

    assert project.probe("/value", "--changed", "$.count").verdict == FAILED


def test_with_no_watcher_no_base_stays(project, boots):
    project.app("wsgiref", LOGIC).commit().edit("logic.py", '"old"', '"newer"')

    assert project.probe(*CHANGED).verdict == VERIFIED
    assert (boots(), project.processes()) == (2, [])


def test_the_watcher_ends_with_its_checkout(project, boots):
    watched(project)
    (watcher,) = project.watchers()

    project.root.rename(project.root.with_name("removed"))

    wait_for(lambda: not is_alive(watcher.pid) and project.processes() == [])
