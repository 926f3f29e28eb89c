import contextlib
import socket
import textwrap
import threading

import pytest

from freshcheck.services.state.hello import hello
from tests.apps import LOGIC
from tests.scratch import FRESH, UNPROVEN, VERIFIED


def test_headers_that_drip_do_not_outlast_the_timeout(tmp_path):
    over = threading.Event()

    def drip(listener):
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(50):
                over.wait(0.02)
                client.sendall(b"x")
            client.sendall(b"\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        answer = hello(f"http://127.0.0.1:{listener.getsockname()[1]}", tmp_path, timeout=0.2)
        over.set()
    assert answer is None


@pytest.mark.parametrize(
    ("answer", "is_up"),
    [
        (b"HTTP/1.1 404 No\r\nBad Name: x\r\n\r\n", True),
        (b"HTTP/1.1 404 No\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nno", True),
        (b"HTTP/1.1 200 OK\nTransfer-Encoding: identity\n\n", True),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204\r\n\r\n", True),
        (b"SSH-2.0-OpenSSH\r\n", False),
        (b"", False),
    ],
)
def test_a_status_line_shows_that_a_server_is_up(tmp_path, answer, is_up):
    def serve(listener):
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        greeting = hello(f"http://127.0.0.1:{listener.getsockname()[1]}", tmp_path, timeout=60)
    assert (greeting is not None) is is_up


OTHER_VERSION = """
    import os
    import freshcheck.protocol

    if "FRESHCHECK_LAUNCH" not in os.environ:
        freshcheck.protocol.WIRE_VERSION = 1
"""


@pytest.mark.parametrize("restart", ["always", "if-stale"])
def test_a_server_with_another_version_of_freshcheck_is_restarted(project, restart):
    project.app("wsgiref", textwrap.dedent(OTHER_VERSION) + textwrap.dedent(LOGIC), added=True)
    project.commit().edit("logic.py")
    old = project.start()

    status = project.status()
    assert status.verdict == UNPROVEN
    assert [fault["cause"] for fault in status.json["stale"]] == ["version"]
    assert "Restart the server" in status.json["next"]
    probe = ("/value", "-e", '$.value == "newer"', "--restart")
    assert project.probe(*probe, "never").verdict == UNPROVEN

    assert project.probe(*probe, restart).verdict == VERIFIED
    assert old.process.poll() is not None
    assert project.status().verdict == FRESH
