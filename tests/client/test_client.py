import contextlib
import gzip
import itertools
import socket
import ssl
import subprocess
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from freshcheck.client.http import Client
from freshcheck.client.incoming import SIZE_LIMIT
from freshcheck.client.request import Cookie, Request
from freshcheck.errors import UnreachableError, UsageError
from tests.client.flags import build_request
from tests.programs import require


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        method, target, _ = self.requestline.split()
        self.server.seen.append(
            SimpleNamespace(method=method, target=target, headers=self.headers, body=body)
        )
        with contextlib.suppress(OSError):
            self.server.routes.get(target, reply())(self)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *args):
        pass


def reply(status=200, body=b"", **headers):
    def route(handler):
        handler.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        if handler.command != "HEAD":
            handler.wfile.write(body)

    return route


def endless(start, chunk, pause):
    def route(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        while not handler.server.over.wait(pause):
            handler.wfile.write(chunk)

    return route


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:

        def start(routes=(), tls=None):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.routes, server.seen, server.connections = dict(routes), [], 0
            server.over = threading.Event()
            server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(server.over.set)
            return server

        yield start


def test_a_request_arrives_and_its_answer_comes_back(serve):
    server = serve({"/api/orders": reply(201, b"made", X_Id="7")})
    request = build_request("/orders", data=["qty=2"], headers=["X-Name: é", "Accept:"])
    response = Client(server.url + "/api").send(request)
    (seen,) = server.seen
    assert (seen.method, seen.body, seen.headers["Accept"]) == ("POST", b"qty=2", None)
    assert seen.headers["X-Name"].encode("latin-1").decode() == "é"
    assert (response.status, response.body, response.header("x-id")) == (201, b"made", "7")
    assert f"http://{response.authority}" == server.url


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/a/../b/./c", "/a/../b/./c"),
        ("//a//b", "//a//b"),
        ("/a%2Fb?q=%20&r=[1]|{}&s=100%", "/a%2Fb?q=%20&r=[1]|{}&s=100%"),
        ("/é x\r\n#part", "/%C3%A9%20x%0D%0A"),
    ],
)
def test_the_path_is_sent_as_given(serve, path, target):
    server = serve()
    Client(server.url).send(Request(path))
    assert server.seen[0].target == target


@pytest.mark.parametrize(
    ("flags", "length"),
    [
        ({}, None),
        ({"method": "POST"}, "0"),
        ({"data": ["é=1"], "headers": ["Host: shop.test", "User-Agent:", "X-Empty;"]}, "4"),
        ({"method": "PUT", "data": ["a"], "headers": ["Transfer-Encoding:"], "user": "a:b"}, "1"),
        ({"cookies": ["a=1"], "headers": ["Cookie: b=2", "Accept: text/html"]}, None),
    ],
)
def test_only_a_request_with_a_body_states_its_length(serve, flags, length):
    server = serve()
    Client(server.url).send(build_request("/a?b=c", **flags))
    assert server.seen[0].headers["Content-Length"] == length


def test_early_hints_and_chunks_are_not_the_answer(serve):
    answer = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 201 Created\r\n"
    answer += b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"
    server = serve({"/": endless(answer, b"", 0.01)})
    response = Client(server.url).send(Request("/"))
    assert (response.status, response.body, response.header("Link")) == (201, b"hello", None)


def test_a_malformed_header_is_refused_without_being_shown(serve):
    server = serve()
    request = Request("/", headers=(("X-Token", "hunter2\0"),))
    with pytest.raises(UsageError, match="not valid HTTP") as raised:
        Client(server.url).send(request)
    assert "hunter2" not in str(raised.value)
    assert not server.seen


def test_each_send_has_a_new_connection(serve):
    server = serve()
    client = Client(server.url)
    client.send(Request("/"))
    client.send(Request("/"))
    assert server.connections == 2


def test_loopback_needs_no_proxy_and_no_certificates(serve, monkeypatch):
    proxy, server = serve(), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("SSL_CERT_FILE", "no-such-file")
    Client(server.url).send(Request("/"))
    assert (len(proxy.seen), len(server.seen)) == (0, 1)


def test_a_host_that_is_not_loopback_goes_through_the_proxy(serve, monkeypatch):
    proxy, server = serve(), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr("freshcheck.client.outgoing.is_loopback", lambda host: False)
    Client(server.url).send(Request("/a"))
    assert [seen.target for seen in proxy.seen] == [f"{server.url}/a"]


def test_redirects_are_not_followed_unless_asked(serve):
    server = serve({"/": reply(302, Location="/next")})
    assert Client(server.url).send(Request("/")).status == 302


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [(302, "POST", "GET"), (303, "PUT", "GET"), (301, "PUT", "PUT"), (307, "POST", "POST")],
)
def test_a_redirect_decides_the_next_method(serve, status, method, then):
    server = serve({"/": reply(status, Location="next")})
    response = Client(server.url).send(Request("/", method, body=b"x", follow=True))
    last = server.seen[-1]
    assert (last.target, last.method, last.body) == ("/next", then, b"" if then == "GET" else b"x")
    assert not response.left


def test_credentials_and_extra_headers_stay_with_the_origin(serve):
    other = serve()
    server = serve({"/": reply(302, Location="/b", Set_Cookie="s=1")})
    server.routes["/b"] = reply(302, Location=other.url)
    request = build_request("/", user="a:b", cookies=["c=d"], headers=["X-Own: e"], follow=True)
    tokens = itertools.count()
    response = Client(server.url).send(request, extra_headers=lambda: [("T", str(next(tokens)))])
    assert [(s.headers["T"], s.headers["X-Own"]) for s in server.seen] == [("0", "e"), ("1", "e")]
    assert set(other.seen[0].headers) == {"Host", "Accept", "Accept-Encoding", "User-Agent"}
    assert next(tokens) == 2
    assert response.left


def test_a_body_with_a_secret_does_not_go_to_another_origin(serve):
    other = serve()
    server = serve({"/": reply(307, Location=other.url)})
    with pytest.raises(UnreachableError, match="holds a secret"):
        Client(server.url).send(Request("/", "POST", body=b"p=pw", secrets=("pw",), follow=True))
    assert not other.seen


def test_cookies_last_for_one_chain(serve):
    server = serve({"/login": reply(303, Location="/home", Set_Cookie="session=né")})
    client = Client(server.url)
    client.send(build_request("/login", cookies=["session=old; theme=dark"], follow=True))
    client.send(Request("/home"))
    assert [seen.headers["Cookie"] for seen in server.seen] == [
        "session=old; theme=dark",
        "theme=dark; session=né",
        None,
    ]


def test_cookies_from_a_file_keep_to_their_site_and_path(serve):
    server = serve()
    jar = (Cookie("a", "1", "localhost"), Cookie("b", "2", "bank.test"), Cookie("c", "3", "", "/u"))
    Client(server.url).send(Request("/users", jar=jar))
    assert server.seen[0].headers["Cookie"] == "a=1"


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(b"hello")),
        ("deflate", zlib.compress(b"hello")),
        ("deflate", zlib.compress(b"hello")[2:-4]),
    ],
    ids=["gzip", "zlib", "bare"],
)
def test_a_body_is_decompressed(serve, encoding, body):
    client = Client(serve({"/": reply(200, body, Content_Encoding=encoding)}).url)
    assert client.send(Request("/")).body == b"hello"
    assert client.send(Request("/", "HEAD")).body == b""


@pytest.mark.parametrize(
    "route",
    [
        endless(b"", b"", 0.01),
        endless(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.01),
        endless(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.01),
    ],
    ids=["silent", "dripping-headers", "dripping-body"],
)
def test_the_timeout_is_a_deadline(serve, route):
    with pytest.raises(UnreachableError, match=r"within 0\.2 s"):
        Client(serve({"/": route}).url, timeout=0.2).send(Request("/"))


@pytest.mark.parametrize(
    ("route", "said"),
    [
        (endless(b"HTTP/1.1 200 OK\r\n\r\n", bytes(2**20), 0), "limit of 32 MB"),
        (endless(b"not http\r\n\r\n", b"", 0.01), "No whole answer"),
        (reply(200, b"short", Content_Length=9, Connection="close"), "No whole answer"),
        (reply(200, b"hello", Content_Encoding="gzip"), "cannot be decompressed"),
        (reply(200, b"x", Content_Encoding="zstd"), "compressed with zstd"),
        (lambda handler: setattr(handler, "close_connection", True), "without (sending )?a resp"),
    ],
)
def test_a_bad_answer_is_named(serve, route, said):
    with pytest.raises(UnreachableError, match=said):
        Client(serve({"/": route}).url).send(Request("/"))


@pytest.mark.parametrize(
    ("location", "said"), [("/", "more than 20 times"), ("shop://orders", "not an HTTP URL")]
)
def test_a_bad_redirect_is_named(serve, location, said):
    with pytest.raises(UnreachableError, match=said):
        Client(serve({"/": reply(302, Location=location)}).url).send(Request("/", follow=True))


def test_the_size_limit_counts_after_decompression(serve):
    route = reply(200, gzip.compress(bytes(SIZE_LIMIT + 1), 1), Content_Encoding="gzip")
    with pytest.raises(UnreachableError, match="limit of 32 MB"):
        Client(serve({"/": route}).url).send(Request("/"))


def test_a_port_with_no_listener_is_unreachable():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(UnreachableError, match=f"Could not connect to {url}"):
            Client(url, timeout=2).send(Request("/"))


def test_an_unknown_certificate_needs_insecure(serve, tmp_path):
    require("openssl")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    url = serve({"/drip": endless(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.01)}, tls).url
    with pytest.raises(UnreachableError, match="not trusted"):
        Client(url).send(Request("/"))
    assert Client(url).send(Request("/", insecure=True)).status == 200
    with pytest.raises(UnreachableError, match="within"):
        Client(url, timeout=0.3).send(Request("/drip", insecure=True))
