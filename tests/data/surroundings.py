"""What a sandbox has to leave alone: files, and a service on loopback."""

import contextlib
import os
import selectors
import socket
import tempfile
import threading


def snapshot(*paths):
    """The mode, time and bytes of each file, and the mode of each folder."""
    found = {}
    for top in paths:
        for path in (top, *top.rglob("*")):
            status = path.lstat()
            found[path] = (status.st_mode,)
            if path.is_symlink():
                found[path] += (os.readlink(path),)
            elif path.is_file():
                found[path] += (status.st_mtime_ns, path.read_bytes())
    return found


class Neighbour:
    """Another service. It listens by TCP, UDP and a Unix socket, and keeps what it is sent."""

    def __init__(self):
        self.received = []
        self._exit = contextlib.ExitStack()
        folder = self._exit.enter_context(tempfile.TemporaryDirectory())
        self.path = f"{folder}/socket"
        self._selector = self._exit.enter_context(selectors.DefaultSelector())
        self.port = self._listen(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        self._listen(socket.create_server(self.path, family=socket.AF_UNIX))
        os.chmod(folder, 0o755)
        os.chmod(self.path, 0o777)
        datagrams = self._listen(socket.socket(type=socket.SOCK_DGRAM))
        datagrams.bind(("127.0.0.1", 0))
        self.udp_port = datagrams.getsockname()[1]
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._exit.close()

    def _listen(self, listener):
        self._selector.register(self._exit.enter_context(listener), selectors.EVENT_READ)
        return listener

    def _serve(self):
        while not self._is_closed:
            for key, _ in self._selector.select(0.1):
                if key.fileobj.type == socket.SOCK_DGRAM:
                    self.received.append(key.fileobj.recv(4096))
                    continue
                with contextlib.suppress(OSError), key.fileobj.accept()[0] as connection:
                    if request := connection.recv(4096):
                        self.received.append(request)
                        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
