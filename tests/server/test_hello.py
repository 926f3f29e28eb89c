import contextlib
import socket
import threading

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
