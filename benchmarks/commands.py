"""What the commands cost: a probe, a watched restart, `--help`, and a large project."""

import contextlib
import itertools
import sys
import time
from functools import partial
from statistics import median

from benchmarks import contract_plan, rig
from benchmarks.rig import Row, alternate, ratio_row, timed

LOGIC = "def value(query):\n    return {{'value': {}}}\n"
SERVED = """
    import os, sys

    os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
    if __name__ == "__main__":
        from django.core.wsgi import get_wsgi_application
        from werkzeug.serving import run_simple

        run_simple("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), use_reloader=True)
    else:
        from django.core.asgi import get_asgi_application

        asgi = get_asgi_application()
"""
NEVER = ("--restart", "never")
_numbers = itertools.count(1)


def _edit(project):
    # The padding changes the file's size, so that no reloader is held back by old bytecode.
    number = next(_numbers)
    project.write({"logic.py": LOGIC.format(number) + "#" * number})
    return number


def _probe(project, *flags):
    number = _edit(project) if "never" not in flags else None
    expect = f"$.value == {number}" if number else "$.value exists"
    began = time.perf_counter()
    run = project.probe("/value", "--expect", expect, *flags)
    seconds = time.perf_counter() - began
    assert run.code == 0 and run.json["ground"] == "canary", run
    return seconds


def probe():
    with rig.scratch() as project:
        project.app("uvicorn", LOGIC.format(0)).commit()
        ours, bare = alternate(
            11,
            lambda: _probe(project),
            lambda: rig.boot_and_request(project, project.command, "/value"),
        )
    yield ratio_row("A whole probe, FastAPI", ours, bare, "s", at_most=2)


def crowd():
    """A desktop runs hundreds of processes, and a probe has to find its server among them."""

    def among_others():
        with rig.bystanders(300):
            return _probe(project)

    with rig.scratch() as project:
        project.app("uvicorn", LOGIC.format(0)).commit().up()
        times = alternate(9, among_others, lambda: _probe(project))
    what = "A probe that replaces a server among 300 other processes, against among none"
    yield ratio_row(what, *times, "s", at_most=1.25)


def watch():
    """Django's app runs under all three reloaders. The other two are raced at home as well."""
    everyone = {
        "uvicorn's": "uvicorn served:asgi --port {port} --reload",
        "Flask's": "python served.py {port}",
        "Django's": "python manage.py runserver 127.0.0.1:{port}",
    }
    yield _race("Django", "runserver", everyone)
    yield _race("FastAPI", "uvicorn", {"uvicorn's": "uvicorn app:app --port {port} --reload"})
    yield _race("Flask", "flask", {"Flask's": "flask --app app run --port {port} --reload"})


def _race(name, server, reloaders):
    commands = ["freshcheck run --watch --url http://127.0.0.1:{port}", *reloaders.values()]
    with contextlib.ExitStack() as projects:
        samplers = []
        for command in commands:
            project = projects.enter_context(rig.scratch())
            project.app(server, LOGIC.format(0)).write({"served.py": SERVED})
            samplers.append(_reload(project, project.start(command)))
        ours, *theirs = alternate(9, *samplers)
    best, fastest = min(zip(theirs, reloaders, strict=True), key=lambda pair: median(pair[0]))
    rank = f", the fastest of {len(reloaders)}" if len(reloaders) > 1 else ""
    what = f"`run --watch`, {name}, against {fastest} reloader{rank}"
    return ratio_row(what, ours, best, "s", at_most=1)


def _reload(project, server):
    rests = itertools.cycle(1.5 + tenth / 9 for tenth in range(9))

    def sample():
        rig.until(server.try_get)
        # A poller's delay depends on where in its second the write falls, so try them all.
        time.sleep(next(rests))
        number = _edit(project)
        return timed(rig.until, lambda: (reply := server.try_get()) and reply.value == number)

    return sample


def help_text():
    with rig.scratch() as project:
        ours, bare = alternate(
            25,
            lambda: timed(project.freshcheck, "--help"),
            lambda: timed(project.run, sys.executable, "-c", "import click"),
        )
    yield ratio_row("`--help`, against `import click`", ours, bare, "ms", at_most=1.5)


def hook():
    with rig.scratch() as project:
        _edit(project.app(logic=LOGIC.format(0)).commit())
        assert "block" in project.freshcheck("hook", "stop", input="{}").out
        seconds = median(*alternate(25, lambda: timed(project.freshcheck, "hook", "stop")))
    yield Row(
        "`hook stop`, when it blocks",
        f"{seconds * 1e3:.0f} ms",
        "",
        "",
        "under 200 ms",
        seconds < 0.2,
    )


def scale():
    with rig.scratch() as large, rig.scratch() as small:
        for project, count in ((large, 20_000), (small, 2_000)):
            rig.modules(project, count)
            project.app(logic=LOGIC.format(0)).edit("app.py", "import logic", "import logic, many")
            _edit(project.commit())
            project.up("--timeout", "300")
        status = alternate(5, lambda: timed(large.status), lambda: timed(small.status))
        probes = alternate(5, lambda: _probe(large, *NEVER), lambda: _probe(small, *NEVER))
    yield ratio_row("`status`, 20,000 modules against 2,000", *status, "s", at_most=10)
    yield ratio_row("A probe's own work, 20,000 modules against 2,000", *probes, "s", at_most=10)


def large_tree():
    def idle(project):
        (watcher,) = project.watchers()
        before = sum(watcher.cpu_times()[:2])
        time.sleep(5)
        return (sum(watcher.cpu_times()[:2]) - before) / 5

    with rig.scratch() as large, rig.scratch() as small:
        servers = []
        for project, count in ((large, 50_000), (small, 5_000)):
            project.write({f"pages/part{n // 100}/page{n}.html": str(n) for n in range(count)})
            project.app(logic=LOGIC.format(0)).commit()
            servers.append(project.up("--watch", "--timeout", "120"))
        requests = alternate(50, *(partial(timed, server.get) for server in servers))
        share = idle(large)
        changed = alternate(
            3, *(partial(_probe, p, "--changed", "$.value") for p in (large, small))
        )
    what = "under `--watch`, 50,000 files against 5,000"
    yield ratio_row(f"A request {what}", *requests, "ms", at_most=1.5)
    yield ratio_row(f"`--changed` {what}", *changed, "s", at_most=10)
    yield Row(
        "An idle watcher, 50,000 files", f"{share:.1%} of a core", "", "", "under 5%", share < 0.05
    )


def contract():
    for form, seconds in contract_plan.measure().items():
        what = f"Load and plan 1,000 operations, {form}"
        yield Row(what, f"{seconds:.2f} s", "", "", "under 3 s", seconds < contract_plan.TARGET)
