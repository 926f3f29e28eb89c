"""The proxy of `run --watch` and `exec` loses no request, and passes every kind of connection."""

import http.client
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.scratch import VERIFIED, wait_for

APP = """
    import asyncio, os, pathlib

    from fastapi import FastAPI, Request, WebSocket
    from fastapi.responses import PlainTextResponse, StreamingResponse

    import logic

    app = FastAPI()

    @app.api_route("/echo", methods=["GET", "HEAD", "POST"])
    async def echo(request: Request):
        return PlainTextResponse(logic.VALUE.encode() + await request.body())

    @app.post("/refuse")
    def refuse():
        return PlainTextResponse("too large", 413)

    @app.post("/crash")
    def crash():
        with open("../crashes", "a") as file:
            file.write("x")
        os._exit(1)

    @app.get("/events")
    def events():
        async def forever():
            try:
                yield f"data: {logic.VALUE}\\n\\n"
                await asyncio.Event().wait()
            finally:
                pathlib.Path("../left").touch()

        return StreamingResponse(forever(), media_type="text/event-stream")

    @app.websocket("/talk")
    async def talk(socket: WebSocket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(logic.VALUE + text)
"""
CHUNKS = """
    import sys, time
    from wsgiref.simple_server import make_server

    import logic

    def app(environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response("200 OK", [])
        yield logic.VALUE.encode()
        time.sleep(0.02)
        yield b"|" + body

    if __name__ == "__main__":
        make_server("127.0.0.1", int(sys.argv[1]), app).serve_forever()
"""


def watch(project, server="uvicorn", app=APP):
    project.app(server, "VALUE = 'old'").write({"app.py": app})
    return project.spawn("freshcheck run --watch --url http://127.0.0.1:{port}").wait()


def keep_alive(server):
    """A connection that fails, and does not reconnect, if the other side closes it."""
    connection = http.client.HTTPConnection(server.host, server.port, timeout=60)
    connection.connect()
    connection.auto_open = False
    return connection


def ask(connection, method, path, body=None):
    connection.request(method, path, body)
    response = connection.getresponse()
    return response.status, response.read()


@pytest.mark.parametrize("kind", ["waitress", "gunicorn", "wsgiref"])
def test_keep_alive_clients_lose_no_streamed_answer_across_restarts(project, kind):
    server, done, seen = watch(project, kind, CHUNKS), threading.Event(), set()

    def client(method, body):
        connection = keep_alive(server)
        while not done.is_set():
            status, answer = ask(connection, method, "/", body)
            value, bar, echoed = answer.partition(b"|")
            assert (status, bar, echoed) == (200, b"|", body or b"")
            seen.add((method, value.decode()))
        connection.close()

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(client, "GET", None), pool.submit(client, "POST", b"sent")]
        try:
            for value in ("old", "one", "three", "eleven"):
                project.write({"../next.py": f"VALUE = {value!r}"})
                (project.root.parent / "next.py").replace(project.root / "logic.py")
                both = {("GET", value), ("POST", value)}
                wait_for(lambda both=both: both <= seen or any(each.done() for each in clients))
        finally:
            done.set()
    assert [each.result() for each in clients] == [None, None]
    assert ("POST", "eleven") in seen


@pytest.mark.long
def test_every_shape_of_request_passes(project):
    server = watch(project)
    connection, large = keep_alive(server), b"x" * 10_000_000
    assert ask(connection, "HEAD", "/echo") == (200, b"")
    assert ask(connection, "POST", "/echo", iter([b"a", b"b"])) == (200, b"oldab")
    assert ask(connection, "POST", "/echo", large) == (200, b"old" + large)
    assert ask(connection, "POST", "/refuse", large) == (413, b"too large")
    project.edit("logic.py")
    assert ask(connection, "GET", "/echo") == (200, b"newer")
    connection.close()

    def exchange(first, after_continue=b""):
        with socket.create_connection((server.host, server.port), 60) as raw:
            raw.sendall(first)
            if after_continue:
                assert raw.recv(100).startswith(b"HTTP/1.1 100")
                raw.sendall(after_continue)
            return b"".join(iter(lambda: raw.recv(65536), b""))

    post = b"POST /echo HTTP/1.1\r\nHost: shop\r\nContent-Length: 1\r\n"
    last = post + b"Connection: close\r\n"
    assert exchange(last + b"Expect: 100-continue\r\n\r\n", b"!").endswith(b"newer!")
    pipelined = exchange(post + b"\r\n1" + last + b"\r\n2")
    assert b"newer1HTTP/1.1 200" in pipelined and pipelined.endswith(b"newer2")
    assert exchange(b"GET /echo HTTP/1.0\r\n\r\n").endswith(b"newer")
    assert exchange(b"nonsense\r\n\r\n").startswith(b"HTTP/1.1 400")


def test_websockets_and_event_streams_pass_and_end_with_their_server(project):
    server = watch(project)
    events = keep_alive(server)
    events.request("GET", "/events")
    with events.getresponse() as response:
        assert response.readline() == b"data: old\n"
    events.close()
    wait_for((project.root.parent / "left").exists, "the app to see its client leave")

    url = f"ws://{server.host}:{server.port}/talk"
    with connect(url, proxy=None) as old:
        old.send("!")
        assert old.recv(60) == "old!"
        project.edit("logic.py")
        with connect(url, proxy=None, open_timeout=60) as new:
            new.send("!")
            assert new.recv(60) == "newer!"
        with pytest.raises(ConnectionClosed):
            old.recv(60)


def test_a_post_that_the_server_died_on_is_not_sent_again(project):
    assert watch(project).get("/crash", "POST").status == 502
    assert (project.root.parent / "crashes").read_text() == "x"


TOOL = """
import http.client, os
from websockets.sync.client import connect

address = os.environ["FRESHCHECK_URL"].removeprefix("http://")
with connect(f"ws://{address}/talk", proxy=None) as socket:
    socket.send("!")
    assert socket.recv() == "old!"
connection = http.client.HTTPConnection(address)
for method, body, answer in [("HEAD", None, b""), ("POST", iter([b"a"]), b"newa")]:
    connection.request(method, "/echo", body)
    assert connection.getresponse().read() == answer
"""


@pytest.mark.long
def test_a_tool_under_exec_can_open_a_websocket_while_canaries_are_armed(project):
    project.app("uvicorn", "VALUE = 'old'").write({"app.py": APP}).commit()
    project.edit("app.py", "logic.VALUE.encode()", "b'new'")
    run = project.freshcheck("exec", "--json", "--require", "edit", sys.executable, "-c", TOOL)
    assert (run.verdict, run.json["canaries"][0]["fired"]) == (VERIFIED, True), run
