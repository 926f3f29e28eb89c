import contextlib
import socket
import threading

import pytest

from freshcheck.server.hello import hello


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
    ("answer", "status"),
    [
        (b"HTTP/1.1 404 No\r\nBad Name: x\r\n\r\n", 404),
        (b"HTTP/1.1 404 No\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nno", 404),
        (b"HTTP/1.1 200 OK\nTransfer-Encoding: identity\n\n", 200),
        (b"HTTP/1.0 404 Not Found\r\nNothing here", 404),
        (b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204\r\n\r\n", 204),
        (b"SSH-2.0-OpenSSH\r\n", None),
        (b"", None),
    ],
)
def test_a_status_line_shows_that_a_server_is_up(tmp_path, answer, status):
    def serve(listener):
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        greeting = hello(f"http://127.0.0.1:{listener.getsockname()[1]}", tmp_path, timeout=60)
    assert (greeting and greeting.status) == status
