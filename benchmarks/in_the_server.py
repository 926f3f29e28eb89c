"""What freshcheck costs inside the server: time per request, throughput, boot and memory."""

import json
import socket
import statistics
import sys
from functools import partial

import psutil

from benchmarks import rig
from benchmarks.rig import Row, alternate, ratio_row

# Calls each app directly, with no server, so that only the middleware's time is left.
DRIVER = """
    import asyncio, json, sys, time
    import psutil
    import many

    async def bare(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"a", b"b")]})
        await send({"type": "http.response.body", "body": b""})

    async def send(message):
        pass

    async def drive(app, count):
        began = time.perf_counter()
        for _ in range(count):
            headers = [(b"host", b"localhost"), (b"accept", b"*/*"), (b"user-agent", b"bench")]
            scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
            await app(scope | {"headers": headers, "client": ("127.0.0.1", 1)}, None, send)
        return (time.perf_counter() - began) / count

    async def main():
        from asgi_correlation_id import CorrelationIdMiddleware
        from freshcheck.asgi import FreshcheckMiddleware

        apps = [bare, FreshcheckMiddleware(bare), CorrelationIdMiddleware(bare)]
        rounds = [[await drive(app, 2000) for app in apps] for _ in range(21)]
        return [(ours - bare, theirs - bare) for bare, ours, theirs in rounds]

    print(json.dumps(asyncio.run(main())))
"""
ASGI_APP = """
    import many

    async def app(scope, receive, send):
        if scope["type"] == "http":
            headers = [(b"content-length", b"0")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": b""})
"""


def middleware():
    shares = {}
    for count in (20, 2000):
        with rig.scratch() as project:
            rig.modules(project.write({"driver.py": DRIVER}), count)
            rounds = json.loads(project.run(sys.executable, "driver.py").out)
        ours, theirs = zip(*rounds, strict=True)
        shares[count] = [a / b for a, b in rounds]
        what = f"Middleware per request, {count:,} modules, against asgi-correlation-id"
        yield ratio_row(what, ours, theirs, "µs", at_most=1)
    # The two ran in different processes, so each is scaled by the baseline that ran beside it.
    growth = statistics.median(shares[2000]) / statistics.median(shares[20])
    what = "The same at 2,000 modules, against 20"
    yield Row(what, "", "", f"{growth:.2f}x", "at most 1.2x", growth <= 1.2)


def real_apps():
    for name, make in (("Django admin", rig.django_admin), ("Datasette", rig.datasette)):
        with rig.scratch() as project:
            yield from _real_app(project, name, *make(project))


def _real_app(project, name, command, path, headers):
    env = rig.attached(project)
    first = "/admin/login/" if headers else path
    ours, bare = alternate(
        41,
        lambda: rig.boot_and_request(project, command, first, env),
        lambda: rig.boot_and_request(project, command, first),
    )
    yield ratio_row(f"Boot and first request, {name}, attached", ours, bare, "s", at_most=1.1)

    def rate(server, state):
        def batch():
            for _ in range(10):
                reply = server.get(path, headers=headers)
                assert (reply.status, reply.state) == (200, state), reply.files

        return lambda: 10 / rig.timed(batch)

    servers = project.spawn(command, env=env).wait(), project.spawn(command).wait()
    ours, bare = alternate(60, rate(servers[0], "fresh"), rate(servers[1], None))
    yield ratio_row(f"Throughput, {name}, attached", ours, bare, "req/s", at_least=0.95)


QUERIES = """
    import sqlite3, time

    def value(query):
        began, connection = time.thread_time(), sqlite3.connect(":memory:")
        for _ in range(2000):
            connection.execute("select 1").fetchone()
        return {"value": time.thread_time() - began}
"""


def unprobed():
    """Effects are recorded by patches that last only as long as a probe."""
    with rig.scratch() as project:
        ours = project.app("waitress", QUERIES).commit().up()
        run = project.probe("/value", "-e", "effects $.queries == 2000", "--restart", "never")
        assert run.code == 0, run
        bare = project.spawn(project.command).wait()
        times = alternate(301, lambda: ours.get().value, lambda: bare.get().value)
        what = "2,000 queries in a request that is not probed, after one that was"
        yield ratio_row(what, *times, "µs", at_most=1.05)


LOOKUPS = """
    import os, many

    NAMES = [f"many/part{n // 100}/module{n}.py" for n in range(2000)]

    def value(query):
        return {"value": sum(map(os.path.exists, NAMES)) if query.get("look") else 0}
"""


def lookups():
    with rig.scratch() as project:
        rig.modules(project.app("waitress", LOOKUPS), 2000)
        ours = project.spawn(project.command, env=rig.attached(project)).wait()
        bare = project.spawn(project.command).wait()
        assert ours.get("/value?look=1").value == 2000
        times = alternate(21, *(partial(rig.timed, s.get, "/value?look=1") for s in (ours, bare)))
        yield ratio_row("A handler that asks if 2,000 files exist", *times, "ms", at_most=3)

        project.write({f"many/part{n // 100}/module{n}.py": "" for n in range(2000)})
        assert ours.get().state == "stale"
        times = alternate(21, *(partial(rig.timed, server.get) for server in (ours, bare)))
        yield ratio_row("A request with 2,000 stale modules", *times, "ms", at_most=3)


def memory():
    with rig.scratch() as project:
        rig.modules(project.write({"app.py": ASGI_APP}), 2000)
        command = "uvicorn app:app --port {port} --no-access-log --lifespan off"
        ours = _resident(project.spawn(command, env=rig.attached(project)).wait())
        bare = _resident(project.spawn(command).wait())
    added, growth = ours[1] - bare[1], (ours[1] - ours[0]) - (bare[1] - bare[0])
    result = f"{added:+.1f} MB, {growth:+.1f} MB of it after the first 10,000"
    figures = f"{ours[1]:.1f} MB", f"{bare[1]:.1f} MB"
    what = "Memory, 2,000 modules, 100,000 requests"
    yield Row(what, *figures, result, "under 10 MB, not growing", added < 10 and growth < 0.5)


def _resident(server):
    """Megabytes after 10,000 requests and after 100,000, on one connection."""
    sizes = []
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        for count in (10_000, 90_000):
            for _ in range(count):
                connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert connection.recv(4096).startswith(b"HTTP/1.1 200")
            sizes.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    return sizes
