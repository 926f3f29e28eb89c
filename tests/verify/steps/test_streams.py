"""Server-sent events, JSON lines and WebSockets, in a probe and through `exec`."""

import pytest

from tests.scratch import FAILED, UNPROVEN, VERIFIED

APP = """
    import asyncio
    import itertools

    from fastapi import FastAPI, WebSocket
    from fastapi.responses import StreamingResponse

    app = FastAPI()
    queue = asyncio.Queue()


    @app.get("/events")
    def events(pause: float = 0.02):
        async def stream():
            yield "retry: 1\\n\\n: hello\\n\\ndata: plain\\n\\n"
            for n in itertools.count():
                await asyncio.sleep(pause)
                yield f'data: {{"n": {n}, "word": "old event"}}\\n\\n'

        return StreamingResponse(stream(), media_type="text/event-stream")


    @app.get("/lines")
    def lines(crash: bool = False):
        def stream():
            yield '{"ok": true}\\n{"ok"'
            yield ": true}\\n"
            assert not crash
            yield '{"ok": false}'

        return StreamingResponse(stream(), media_type="application/x-ndjson")


    @app.get("/inbox")
    def inbox():
        async def stream():
            while True:
                word = await queue.get()
                yield f"data: old mail {word}\\n\\n"

        return StreamingResponse(stream(), media_type="text/event-stream")


    @app.get("/post")
    async def post(word: str):
        queue.put_nowait(word)


    @app.websocket("/chat")
    async def chat(socket: WebSocket):
        await socket.accept()
        while True:
            await socket.send_text((await socket.receive_text()).lower())
"""


@pytest.fixture
def app(project):
    return project.app("uvicorn").write({"app.py": APP}).commit()


@pytest.mark.long
def test_an_endless_stream_of_events_is_judged_as_it_comes(app):
    app.up()
    app.edit("app.py", "old event", "newer")
    run = app.probe("/events", "-e", '$[0] == "plain"', "-e", '$[?@.n == 2].word == "newer"')
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "canary"), run


@pytest.mark.long
def test_a_stream_that_never_satisfies_fails_showing_what_came(app):
    app.up()
    as_it_is = ("--restart", "never", "-e", "$[?@.n == -1] exists")
    run = app.probe("/events?pause=600", *as_it_is, "--timeout", "5")
    assert run.verdict == FAILED and run.json["steps"][0]["messages"] == ["plain"], run
    run = app.probe("/events?pause=0", *as_it_is)
    assert run.verdict == FAILED and "10000 came before the limit" in run.out, run


def test_what_is_asked_of_all_lines_waits_for_the_last(app):
    app.up()
    as_it_is = ("--restart", "never", "-e")
    assert app.probe("/lines", *as_it_is, "$[2].ok == false").verdict == VERIFIED
    assert app.probe("/lines", *as_it_is, "$[*].ok == true").verdict == FAILED
    assert app.probe("/lines", *as_it_is, "$[?@.ok == false] absent").verdict == FAILED
    run = app.probe("/lines?crash=1", *as_it_is, "$[*].ok == true")
    assert run.verdict == FAILED and "broke off" in run.out, run


def test_a_stream_on_wsgi_reports_while_it_is_open(project):
    source = """
        import time

        from flask import Flask, Response

        app = Flask(__name__)


        @app.route("/events")
        def events():
            def stream():
                yield "data: old\\n\\n"
                time.sleep(600)

            return Response(stream(), mimetype="text/event-stream")
    """
    project.app("flask").write({"app.py": source}).commit().edit("app.py")
    run = project.probe("/events", "-e", '$[0] == "newer"')
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "canary"), run


@pytest.mark.long
def test_a_handshake_does_not_prove_what_a_socket_does_with_a_message(app):
    app.edit("app.py", "lower", "upper")
    run = app.probe("/chat", "-H", "Upgrade: websocket", "-e", "status == 101")
    assert run.verdict == UNPROVEN, run
    run = app.probe("/chat", "--send", "hi", "--send", '{"a": 1}', "-e", '$ == ["HI", {"A": 1}]')
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "canary"), run


@pytest.mark.parametrize("server", ["hypercorn", "daphne", "granian"])
def test_streams_and_sockets_fire_canaries_on_other_servers(project, server):
    project.app(server).write({"app.py": APP}).commit().edit("app.py", "lower", "upper")
    project.edit("app.py", "old event", "newer")
    chat = ("/chat", "--send", "hi", "-e", '$[0] == "HI"')
    run = project.probe(
        *chat, "--then", "/events", "-e", '$[1].word == "newer"', "--require", "all"
    )
    assert run.verdict == VERIFIED, run


def test_a_refused_socket_and_a_wrong_answer_fail(app):
    app.up()
    as_it_is = ("--restart", "never", "--send", "Hi", "-e", '$[0] == "Hi"')
    assert app.probe("/chat", *as_it_is).json["steps"][0]["messages"] == ["hi"]
    run = app.probe("/nowhere", *as_it_is)
    assert (run.verdict, run.json["after"]["status"]) == (FAILED, 403), run


TOOL = """
    import os

    import httpx
    from websockets.sync.client import connect

    url = os.environ["FRESHCHECK_URL"]
    with httpx.stream("GET", url + "/inbox") as inbox, connect("ws" + url[4:] + "/chat") as chat:
        httpx.get(url + "/post?word=pen")
        assert next(inbox.iter_lines()) == "data: newer pen"
        chat.send("hi")
        assert chat.recv() == "HI"
"""


def test_streams_and_sockets_pass_through_exec_side_by_side_with_canaries(app):
    app.write({"tool.py": TOOL}).commit()
    app.edit("app.py", "old mail", "newer")
    app.edit("app.py", "lower", "upper")
    run = app.freshcheck("exec", "--json", "--require", "all", "--", "python", "tool.py")
    assert run.verdict == VERIFIED, run
    assert [canary["fired"] for canary in run.json["canaries"]] == [True, True]
