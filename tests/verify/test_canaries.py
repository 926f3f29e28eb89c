"""Canaries and the base, end to end through the command."""

import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import apps
from tests.scratch import BAD_USAGE, FAILED, UNPROVEN, VERIFIED, wait_for

pythons = pytest.mark.pythons

# One send to the server as it is: no restart and no before, so only a canary can verify.
ONCE = ("-X", "POST", "--restart", "never")
OK = ("--expect", "$.value exists")


def sources(run, *, fired):
    return sorted(c["source"] for c in run.json["canaries"] if c["fired"] is fired)


def tagged(project, tag, *names):
    """The places of the lines that end in the comment `tag`."""
    return {
        (name, number)
        for name in names
        for number, line in enumerate((project.root / name).read_text().splitlines(), 1)
        if line.endswith(f"# {tag}")
    }


def places(run, *, fired):
    return {(c["path"], c["line"]) for c in run.json["canaries"] if c["fired"] is fired}


def edited(project, *names):
    """Commit, then change every "old" in these files."""
    project.commit()
    for name in names or ["logic.py"]:
        project.edit(name, '"old"', '"newer"')
    return project


SHAPES = """
    import threading

    waiting, visited = threading.Event(), threading.Event()


    def value(query):
        common = "old"
        if "wait" in query:
            waiting.set()
            assert visited.wait(30)
        if "handle" in query:
            found = {"value": common}
            visited.set()
            return found
        return {"value": common, "email": "ada"} if "id" in query else {"value": common}


    def is_waiting(query):
        visited.clear()
        return {"value": waiting.is_set()}
"""


@pytest.mark.parametrize("kind", [pytest.param("wsgiref", marks=pythons), *apps.FRAMEWORKS])
def test_only_a_request_that_runs_the_newest_edit_verifies_it(project, kind):
    project.app(kind, SHAPES).commit().edit("logic.py")
    earlier = project.probe("/value", "--expect", '$.value == "newer"', "--keep")
    assert earlier.verdict == VERIFIED, earlier
    fix = 'found = {"value": common, "email": "ada"}'
    project.edit("logic.py", 'found = {"value": common}', fix)
    has_email = ("--expect", "$.email exists")

    # The earlier work runs, and the old code would pass as well.
    elsewhere = project.probe("/value?id=1", *has_email)
    assert elsewhere.verdict == UNPROVEN, elsewhere
    assert sources(elsewhere, fired=True) == ['common = "newer"']
    assert sources(elsewhere, fired=False) == [fix]

    other_shape = project.probe("/value?name=ada", *has_email, *ONCE)
    assert other_shape.verdict == FAILED
    assert other_shape.json["next"].startswith("logic.py:12 did not run")

    # Another client runs the edited line while the probe's request is in the handler.
    server = project.up()
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(project.probe, "/value?id=1&wait=1", *has_email, *ONCE)
        wait_for(lambda: server.get("/is_waiting").value, "the probe's request")
        assert "email" in server.get("/value?handle=ada").json
    assert pending.result().verdict == UNPROVEN, pending.result()

    assert project.probe("/value?handle=ada", *has_email, *ONCE).verdict == VERIFIED


@pytest.mark.parametrize("kind", apps.FRAMEWORKS)
def test_an_editable_install_never_puts_new_code_in_the_before(project, kind):
    project.app(kind, "from shop import value\n").write({"src/shop/__init__.py": apps.LOGIC})
    # As setuptools does it, but ahead of the import path, where nothing can redirect it.
    finder = f"""
        import sys
        from importlib.machinery import PathFinder


        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "shop":
                    return PathFinder.find_spec(name, [{str(project.root / "src")!r}])


        sys.meta_path.insert(0, Finder)
    """
    project.env["PYTHONPATH"] = str(project.beside("site").write({"sitecustomize.py": finder}).root)
    edited(project, "src/shop/__init__.py")

    run = project.probe("/value", "--unchanged", "$.value")

    assert (run.verdict, run.json["before"]) == (UNPROVEN, None), run
    assert "shop/__init__.py" in " ".join(run.json["notes"])


def test_a_library_beside_the_project_never_puts_new_code_in_the_before(project):
    project.write({"api/app.py": "", "libs/shop.py": apps.LOGIC}).commit()
    api = project.beside(f"{project.root.name}/api").app(logic="from shop import value\n")
    api.env["PYTHONPATH"] = str(project.root / "libs")
    project.commit().edit("libs/shop.py")

    run = api.probe("/value", "--unchanged", "$.value")

    assert run.verdict != VERIFIED, run


def test_an_editable_install_by_path_is_pointed_at_the_base(project):
    venv = project.root.parent / "venv"
    assert project.run(sys.executable, "-m", "venv", "--without-pip", str(venv)).code == 0
    [site] = venv.glob("lib/*/site-packages")
    (site / "shop.pth").write_text(str(project.root / "src"))
    project.app(logic="from shop import value\n", command=f"{venv}/bin/python app.py {{port}}")
    edited(project.write({"src/shop/__init__.py": apps.LOGIC}), "src/shop/__init__.py")

    run = project.probe("/value", "--unchanged", "$.value")

    assert run.verdict == FAILED, run
    assert [(each["before"], each["after"]) for each in run.json["diff"]] == [("old", "newer")]


CONSTRUCTS = """
    import asyncio
    import contextlib
    import functools
    import threading
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()


    def logged(function):
        @functools.wraps(function)
        def wrapper():
            return function() + "old"  # runs

        return wrapper


    @logged
    def decorated():
        return "old"  # runs


    def factory():
        def closure():
            return "old"  # runs

        def unused():
            return "old"  # idle

        return closure


    class Shelf:
        def method(self):
            return "old"  # runs


    class Rack(Shelf):
        def method(self):
            return super().method() + self.__hidden() + "old"  # runs

        @staticmethod
        def __hidden():
            return "old"  # runs

        @property
        def label(self):
            return "old"  # runs

        @classmethod
        def unused(cls):
            return "old"  # idle


    made_at_boot, bound_at_boot = factory(), Rack().method
    TABLE = {
        "used": lambda: "old",  # runs
        "unused": lambda: "old",  # idle
    }


    def generator():
        yield "old"  # runs
        yield "old"  # idle


    @contextlib.contextmanager
    def managed():
        try:
            yield
        finally:
            str("old")  # runs


    def in_thread():
        return "old"  # runs


    def in_pool():
        return "old"  # runs


    def in_executor():
        return "old"  # runs


    async def in_task():
        yield "old"  # runs


    async def coroutine():
        await asyncio.create_task(collect())
        await asyncio.get_running_loop().run_in_executor(None, in_executor)
        return "old"  # runs


    async def collect():
        return [each async for each in in_task()]


    def deletions(query):
        print("deleted")
        if query:
            print("deleted")
            return 1
        return 2


    def value(query):
        import lazy

        thread = threading.Thread(target=in_thread)
        thread.start()
        thread.join()
        with managed():
            found = [decorated(), made_at_boot(), bound_at_boot(), Rack().label, lazy.late()]
        found += [TABLE["used"](), next(generator()), pool.submit(in_pool).result()]
        found += [asyncio.run(coroutine()), deletions(query)]
        found += [each + "old" for each in "a"]  # runs
        found += [each + "old" for each in query]  # idle
        found += [query and "old"]  # idle
        found.append(  # runs
            "old",
        )
        match query:
            case {"key": _}:
                found.append("old")  # idle
        return {"value": found}
"""
LAZY = """
    def late():
        return "old"  # runs


    def unused():
        return "old"  # idle
"""


@pythons
def test_a_canary_fires_in_every_kind_of_code_that_ran_and_in_no_other(project):
    edited(project.app(logic=CONSTRUCTS).write({"lazy.py": LAZY}), "logic.py", "lazy.py")
    project.edit("logic.py", 'print("deleted")', "# gone")

    run = project.probe("/value", "--expect", '$.value[0] == "newernewer"')

    assert run.verdict == VERIFIED, run
    deletions = [canary for canary in run.json["canaries"] if canary.get("deleted")]
    assert [canary["fired"] for canary in deletions] == [True, False]
    gone = {(canary["path"], canary["line"]) for canary in deletions}
    assert places(run, fired=True) - gone == tagged(project, "runs", "logic.py", "lazy.py")
    assert places(run, fired=False) - gone == tagged(project, "idle", "logic.py", "lazy.py")


@pythons
def test_a_canary_reaches_frozen_optimised_code_behind_a_link(project):
    logic = "import gc\nfrom shop import value\n\ngc.freeze()\n"
    project.app(logic=logic, command="python -OO app.py {port}").write({"lib/shop.py": apps.LOGIC})
    (project.root / "current").symlink_to("lib")
    project.env["PYTHONPATH"] = str(project.root / "current")

    run = edited(project, "lib/shop.py").probe("/value", *OK, "-X", "POST")

    assert (run.verdict, places(run, fired=True)) == (VERIFIED, {("lib/shop.py", 2)}), run


STEPS = """
    def in_view():
        return "old"  # runs


    def across_the_bridge():
        return "old"  # runs


    def in_stream():
        return "old"  # runs


    def afterwards():
        return "old"  # runs


    def unused():
        return "old"  # idle
"""
FASTAPI = """
    import asyncio

    from fastapi import BackgroundTasks, Depends, FastAPI
    from fastapi.responses import StreamingResponse

    import logic

    app = FastAPI()


    @app.middleware("http")
    async def in_another_task(request, call_next):
        return await call_next(request)


    @app.get("/value")
    async def value(tasks: BackgroundTasks, _=Depends(logic.across_the_bridge)):
        await asyncio.to_thread(logic.in_view)
        tasks.add_task(logic.afterwards)
        return StreamingResponse(logic.in_stream() for _ in "a")
"""
FLASK = """
    from flask import Flask, Response

    import logic

    app = Flask(__name__)


    @app.get("/value")
    async def value():
        logic.in_view(), logic.across_the_bridge()
        response = Response(logic.in_stream() for _ in "a")
        response.call_on_close(logic.afterwards)
        return response
"""
DJANGO = """
    from asgiref.sync import async_to_sync, sync_to_async
    from django.http import StreamingHttpResponse
    from django.urls import path

    import logic


    async def inner():
        await sync_to_async(logic.across_the_bridge, thread_sensitive=False)()


    def stream():
        yield logic.in_stream()
        logic.afterwards()


    async def stream_async():
        for chunk in stream():
            yield chunk


    async def value(request):
        logic.in_view()
        await sync_to_async(async_to_sync(inner))()
        return StreamingHttpResponse(stream_async() if hasattr(request, "scope") else stream())


    urlpatterns = [path("value", value)]
"""
DJANGO_ASGI = "uvicorn --factory django.core.asgi:get_asgi_application --port {port}"


@pytest.mark.parametrize(
    ("kind", "app", "command"),
    [
        pytest.param("uvicorn", FASTAPI, None, id="fastapi"),
        pytest.param("flask", FLASK, "gunicorn app:app -w 3 -b 127.0.0.1:{port}", id="workers"),
        pytest.param("runserver", DJANGO, None, id="django-sync"),
        pytest.param("runserver", DJANGO, DJANGO_ASGI, id="django-async"),
    ],
)
def test_the_request_is_followed_through_the_framework(project, kind, app, command):
    project.env["DJANGO_SETTINGS_MODULE"] = "settings"
    project.app(kind, STEPS, added=True).write({"app.py": app})
    # Django is started by hand, so that its own middleware does the following.
    server = edited(project).start(command, attached=kind != "runserver")
    wait_for(lambda: server.try_get("/absent"))
    question = ("/value", "--expect", 'body == "newer"', "--url", server.url, "--restart", "never")

    for _ in range(3 if "-w" in (command or "") else 1):
        run = project.probe(*question)

        assert run.verdict == VERIFIED, run
        assert places(run, fired=True) == tagged(project, "runs", "logic.py")
        assert places(run, fired=False) == tagged(project, "idle", "logic.py")


LINGERING = """
    import json
    import sys
    import threading
    from socketserver import ThreadingMixIn
    from wsgiref.simple_server import WSGIServer, make_server

    released = threading.Event()


    class Lingering(list):
        def close(self):
            released.wait()


    def app(environ, start):
        if environ["PATH_INFO"] == "/hop":
            start("307 Moved", [("Location", "/value"), ("Content-Length", "0")])
            return Lingering()
        start("200 OK", [])
        if environ["PATH_INFO"] == "/other":
            return [b'{"value": 1}']
        return [json.dumps({"value": "old"}).encode()]


    threaded = type("Threaded", (ThreadingMixIn, WSGIServer), {"daemon_threads": True})
    make_server("127.0.0.1", int(sys.argv[1]), app, threaded).serve_forever()
"""


@pytest.mark.long
def test_a_request_that_outlives_its_answer_does_not_blind_the_next(project):
    edited(project.app().write({"app.py": LINGERING}), "app.py").up()

    second_hop = project.probe("/hop", "-L", *OK, *ONCE)
    second_probe = project.probe("/other", *OK, *ONCE, "--canary", "app.py:21")

    assert second_hop.verdict == VERIFIED, second_hop
    assert second_probe.verdict == VERIFIED, second_probe


OBSERVED = """
    import sys
    import threading
    import traceback
    from concurrent.futures import ThreadPoolExecutor

    kept = []


    def outer():
        def inner():
            raise ValueError("old")

        kept.append(inner)
        inner()


    def patchable():
        return [outer.__code__, threading.Thread.start, ThreadPoolExecutor.submit]


    AT_BOOT = patchable()


    def value(query):
        events = []

        def tracer(frame, event, arg):
            if frame.f_code.co_filename == __file__:
                if event == "line" and events[-1][0] == "exception":
                    return tracer  # an edited line that raises is stepped on once more
                events.append([event, frame.f_code.co_name, frame.f_lineno, list(frame.f_locals)])
                return tracer

        sys.settrace(tracer)
        try:
            outer()
        except ValueError:
            sys.settrace(None)
            return {"value": [events, traceback.format_exc()]}


    def restored(query):
        nested = [each for each in AT_BOOT[0].co_consts if hasattr(each, "co_code")]
        now = [*patchable(), *(function.__code__ for function in kept)]
        return {"value": [a is b for a, b in zip(now, AT_BOOT + nested * len(kept))]}
"""


@pythons
def test_a_debugger_and_a_traceback_see_the_true_lines_and_no_canary_is_left(project):
    server = edited(project.app(logic=OBSERVED)).up()
    unprobed = server.get().value
    assert 'raise ValueError("newer")' in unprobed[1]

    run = project.probe(
        "/value",
        *("--expect", f"$.value[1] == {json.dumps(unprobed[1])}"),
        *("--expect", f"$.value[0] == {json.dumps(unprobed[0])}"),
        *ONCE,
    )

    assert run.verdict == VERIFIED, run
    assert server.get("/restored").value == [True] * 5


@pytest.mark.parametrize("core", ["ctrace", "sysmon"][: 1 + (sys.version_info >= (3, 12))])
def test_coverage_in_the_same_process_records_the_true_lines(project, core):
    logic = """
        import coverage

        measure = coverage.Coverage(data_file=None, include=[__file__])
        measure.start()


        def value(query):
            if query:
                return {"value": "old"}  # idle
            return {"value": "old"}  # runs


        def lines(query):
            return {"value": sorted(measure.get_data().lines(__file__))}
    """
    project.env["COVERAGE_CORE"] = core
    server = edited(project.app(logic=logic)).up()

    run = project.probe("/value", *OK, *ONCE)

    assert places(run, fired=True) == {("logic.py", 10)}, run
    assert set(server.get("/lines").value) & {8, 9, 10} == {8, 10}


BRANCHES = """
    from freshcheck import canary


    def value(query):
        if "a" in query:
            canary("first")
            return {"value": "old"}
        if "b" in query:
            return {"value": "old"}
        return {"value": 0}
"""


@pythons
def test_require_and_demanded_canaries(project):
    edited(project.app(logic=BRANCHES)).up()

    def ask(query, *flags):
        return project.probe(f"/value?{query}=1", *OK, *ONCE, *flags)

    assert ask("a", "--require", "all").verdict == UNPROVEN
    assert ask("a", "--canary", "logic.py:9").verdict == UNPROVEN
    assert ask("b", "--canary", "first").verdict == UNPROVEN
    assert ask("a", "--canary", "first", "--canary", "logic.py:7").verdict == VERIFIED
    # Naming a line says what counts as proof, but such a line is no part of the edit.
    assert ask("c", "--canary", "logic.py:10").verdict == VERIFIED
    assert ask("c", "--canary", "logic.py:10", "--require", "edit").verdict == UNPROVEN
    misspelt = ask("a", "--canary", "frist")
    assert (misspelt.verdict, misspelt.json["next"][:15]) == (UNPROVEN, "The tree has no")
    for flags, hint in (
        (("--canary", "logic.py:3"), "logic.py:4"),
        (("--base", "mian"), "main"),
    ):
        refused = ask("a", *flags)
        assert (refused.verdict, hint in refused.out) == (BAD_USAGE, True), refused


def test_placed_canaries_are_listed_checked_and_removed(project):
    project.app(logic=BRANCHES).commit()

    listed, checked = project.freshcheck("canary"), project.freshcheck("canary", "--check")
    removed = project.freshcheck("canary", "--remove")

    assert (listed.code, listed.out) == (0, "logic.py:6  first\n")
    assert (checked.code, "logic.py:6  first" in checked.out, removed.code) == (1, True, 0)
    lines = textwrap.dedent(BRANCHES).lstrip().splitlines(keepends=True)
    assert (project.root / "logic.py").read_text() == "".join(x for x in lines if "canary" not in x)
    assert project.freshcheck("canary", "--check").code == 0


COMPARED = """
    import itertools
    import pathlib

    SECRET = pathlib.Path("ignored.txt").read_text()
    counter = itertools.count()


    def value(query):
        return {"id": SECRET, "value": "old", "noise": "old", "serial": next(counter)}
"""


def test_comparisons_with_the_base_leave_the_repository_alone(project):
    project.app(logic=COMPARED).write({".gitignore": "__pycache__/\nignored.txt\n"})
    project.write({"ignored.txt": "7", "notes.md": "one"}).commit()
    project.write({"notes.md": "stashed"}).git("stash")
    project.edit("logic.py", '"old"', '"staged"')
    project.git("add", "logic.py")
    project.edit("logic.py", '"staged"', '"newer"')

    def repository():
        files = [project.root / name for name in ("logic.py", "app.py", ".git/index", ".git/HEAD")]
        listed = [project.git(*args) for args in (["stash", "list"], ["worktree", "list"])]
        return listed, [(path.read_bytes(), path.stat().st_mtime_ns) for path in files]

    as_found = repository()

    proof = project.probe(
        "/value", "--changed", "$.value", "--unchanged", "$.id", "--mask", "$.noise"
    )
    assert proof.verdict == VERIFIED, proof
    assert [(each["path"], each["before"]) for each in proof.json["diff"]] == [("$.value", "old")]
    assert project.probe("/value", "--changed", "$.id").verdict == FAILED
    assert project.probe("/value", "--changed", "$.serial").verdict == UNPROVEN
    assert project.probe("/value", "--changed", "$.value", "-X", "POST").verdict == BAD_USAGE
    assert repository() == as_found
    assert project.processes() == []


def test_a_base_that_cannot_boot_is_no_before(project):
    project.app(logic="raise RuntimeError('the base is broken')\n").commit()
    project.write({"logic.py": apps.LOGIC})

    run = project.probe("/value", "--changed", "$.value")

    assert (run.verdict, run.json["before"]) == (UNPROVEN, None), run
    assert "the base is broken" in run.json["log"]
