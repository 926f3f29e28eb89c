"""Exceptions that nothing handled, end to end through the command."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import apps
from tests.scratch import FAILED, UNPROVEN, VERIFIED, wait_for

OK = ("--expect", "header content-type exists", "--restart", "never")

JOBS = """
    import asyncio
    import contextlib
    import threading
    import time
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor()
    waiting, crashed = threading.Event(), threading.Event()


    def job():
        time.sleep(0.1)
        return {}.get("old")


    async def async_job():
        await asyncio.sleep(0.1)
        job()


    def chunks():
        yield b"first"
        job()


    def taken():
        with contextlib.suppress(KeyError):
            pool.submit(job).result()


    def wait():
        waiting.set()
        assert crashed.wait(30)


    def stranger():
        thread = threading.Thread(target=job)
        thread.start()
        thread.join()
        crashed.set()
        job()


    ACTIONS = {
        "now": job,
        "thread": lambda: threading.Thread(target=job).start(),
        "timer": lambda: threading.Timer(0.1, job).start(),
        "future": lambda: pool.submit(job),
        "nested": lambda: pool.submit(lambda: threading.Thread(target=job).start()),
        "taken": taken,
        "wait": wait,
        "stranger": stranger,
        "is-waiting": lambda: waiting.wait(30),
    }
"""

FASTAPI = """
    import asyncio
    import contextlib

    from fastapi import BackgroundTasks, FastAPI
    from fastapi.responses import StreamingResponse

    import jobs

    app = FastAPI(debug=True)


    @app.get("/async/{name}")
    async def later(name: str, background: BackgroundTasks):
        if name == "background":
            background.add_task(jobs.job)
        elif name == "task":
            asyncio.create_task(jobs.async_job())
        elif name == "gather":
            asyncio.gather(jobs.async_job())
        elif name == "executor":
            asyncio.get_running_loop().run_in_executor(None, jobs.job)
        elif name == "awaited":
            with contextlib.suppress(KeyError):
                await asyncio.create_task(jobs.async_job())
            with contextlib.suppress(KeyError):
                await asyncio.to_thread(jobs.job)
        return {}


    @app.get("/{name}")
    def route(name: str):
        if name == "stream":
            return StreamingResponse(jobs.chunks())
        jobs.ACTIONS[name]()
        return {}
"""

FLASK = """
    from flask import Flask, Response, render_template

    import jobs

    app = Flask(__name__)


    @app.route("/<name>")
    def route(name):
        if name == "page":
            return render_template("page.html", job=None)
        response = Response(jobs.chunks() if name == "stream" else "fine")
        if name == "close":
            response.call_on_close(jobs.job)
        elif name != "stream":
            jobs.ACTIONS[name]()
        return response
"""

DJANGO = {
    "manage.py": apps.MANAGE,
    "settings.py": """
        DEBUG, SECRET_KEY, ROOT_URLCONF = True, "for tests", "app"
        BACKEND = "django.template.backends.django.DjangoTemplates"
        TEMPLATES = [{"BACKEND": BACKEND, "DIRS": ["templates"]}]
    """,
    "app.py": """
        from django.http import HttpResponse, StreamingHttpResponse
        from django.shortcuts import render
        from django.urls import path

        import jobs


        def route(request, name):
            if name == "page":
                return render(request, "page.html")
            if name == "stream":
                return StreamingHttpResponse(jobs.chunks())
            jobs.ACTIONS[name]()
            return HttpResponse("fine")


        urlpatterns = [path("<name>", route)]
    """,
}

DJANGO_ASGI = """
    import os

    from django.core.asgi import get_asgi_application

    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    app = get_asgi_application()
"""

ASYNC = [f"async/{name}" for name in ("background", "task", "gather", "executor")]
SITES = {
    "uvloop": ({"app.py": FASTAPI}, "uvicorn app:app --port {port} --loop uvloop", ASYNC),
    "asyncio": ({"app.py": FASTAPI}, "uvicorn app:app --port {port} --loop asyncio", ASYNC),
    "flask": ({"app.py": FLASK}, "flask run --port {port}", ["close"]),
    "debugger": ({"app.py": FLASK}, "flask run --port {port} --debug --no-reload", ["close"]),
    "gevent": ({"app.py": FLASK}, "gunicorn app:app -k gevent -b 127.0.0.1:{port}", ["close"]),
    "django-asgi": (
        {**DJANGO, "asgi.py": DJANGO_ASGI},
        "uvicorn asgi:app --port {port} --lifespan off",
        [],
    ),
    "django": (DJANGO, apps.SERVERS["runserver"][1], []),
}
CRASH = {"type": "KeyError", "message": "'typo'", "path": "jobs.py", "line": 13, "function": "job"}


def broken(project, kind):
    files, command, _ = SITES[kind]
    project.write({**files, "jobs.py": JOBS}).configure(command=command).commit()
    project.edit("jobs.py", '.get("old")', '["typo"]')
    return project


@pytest.mark.long
@pytest.mark.parametrize("kind", SITES)
def test_a_crash_after_or_beside_a_good_answer_fails(project, kind):
    broken(project, kind).up()
    for name in ("thread", "timer", "future", "nested", "stream", *SITES[kind][2]):
        run = project.probe(f"/{name}", *OK)
        assert (run.verdict, run.json["ground"]) == (FAILED, "crashed"), (name, run)
        assert run.json["crashes"] == [{**CRASH, "caused_status": False}], name
        assert [place["state"] for place in run.json["places"]] == ["failed"], name
    for name in ("taken", *(["async/awaited"] if SITES[kind][2] is ASYNC else [])):
        run = project.probe(f"/{name}", *OK)
        # It is no crash, but a statement that raised has not run.
        assert (run.verdict, run.json["crashes"]) == (UNPROVEN, []), name


@pytest.mark.long
@pytest.mark.parametrize("kind", ["asyncio", "flask", "debugger", "django", "django-asgi"])
def test_a_crash_in_the_request_fails_unless_its_status_is_expected(project, kind):
    broken(project, kind).up()
    run = project.probe("/now", *OK)
    assert (run.verdict, run.json["ground"]) == (FAILED, "crashed")
    assert run.json["crashes"] == [{**CRASH, "caused_status": True}]
    printed = project.freshcheck("probe", "/now", *OK).out.splitlines()
    assert printed[1].startswith("KeyError: 'typo' (jobs.py:13 in job)")
    assert project.probe("/now", *OK, "--expect", "status == 500").verdict == VERIFIED


@pytest.mark.long
@pytest.mark.parametrize("kind", ["asyncio", "flask", "django"])
def test_another_clients_crash_does_not_count(project, kind):
    server = broken(project, kind).up()
    with ThreadPoolExecutor() as pool:
        probing = pool.submit(project.probe, "/wait", *OK, "--require", "none")
        wait_for(lambda: server.try_get("/is-waiting", timeout=40))
        assert server.get("/stranger").status == 500
        run = probing.result()
    assert (run.verdict, run.json["crashes"]) == (VERIFIED, [])


@pytest.mark.parametrize(
    ("kind", "tag"), [("flask", "{{ job.a.b }}"), ("django", "{% url 'no' %}")]
)
def test_a_crash_in_a_template_names_its_line(project, kind, tag):
    broken(project, kind).write({"templates/page.html": f"a\n{{% if 1 %}}\nb\n{tag}{{% endif %}}"})
    (crash,) = project.probe("/page", *OK[:2]).json["crashes"]
    assert (crash["path"], crash["line"]) == ("templates/page.html", 4)


def test_a_crash_is_redacted(project):
    project.write({".env": "API_TOKEN=hunter2-hunter2-hunter2"})
    broken(project, "flask").edit("jobs.py", '"typo"', '"hunter2-" * 2 + "hunter2"')
    run = project.probe("/thread", *OK[:2])
    assert run.json["ground"] == "crashed" and "hunter2-hunter2-hunter2" not in run.out


@pytest.mark.long
def test_exec_and_contract_count_only_the_crashes_that_did_not_cause_the_status(project):
    broken(project, "asyncio")
    fetch = (
        "import http.client, sys; c = http.client.HTTPConnection(sys.argv[1][7:]);"
        "c.request('GET', sys.argv[2]); c.getresponse().read()"
    )
    tool = ("exec", "--json", "--require", "edit", "--", sys.executable, "-c", fetch, "{url}")
    assert project.freshcheck(*tool, "/now").verdict == UNPROVEN
    run = project.freshcheck(*tool, "/async/background")
    assert run.verdict == FAILED and run.json["summary"].startswith("KeyError")

    project.edit("app.py", '"/async/{name}"', '"/later"')
    project.edit(
        "app.py",
        "name: str, background: BackgroundTasks",
        'background: BackgroundTasks, name="background"',
    )
    run = project.freshcheck("contract", "--json", "--exclude", "GET /{name}")
    assert (run.verdict, run.json["ground"]) == (FAILED, "crashed"), run


@pytest.mark.long
@pytest.mark.parametrize("kind", apps.FRAMEWORKS)
def test_the_middleware_reports_crashes_in_a_server_started_by_hand(project, kind):
    logic = "import jobs\n\ndef act(query):\n    jobs.ACTIONS[query['name']]()\n    return {}\n"
    project.app(kind, logic, added=True).write({"jobs.py": JOBS}).commit()
    project.edit("jobs.py", '.get("old")', '["typo"]')
    url = project.start().url
    for name, caused_status in (("now", True), ("thread", False)):
        run = project.probe(f"/act?name={name}", *OK, "--url", url)
        assert run.json["crashes"] == [{**CRASH, "caused_status": caused_status}], run
