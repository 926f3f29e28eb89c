"""The banner: on the wire through each adapter, and in a real browser."""

import contextlib
import gzip
import http.client
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from freshcheck.runtime.splice import Splice, allows_inline_style
from tests import programs, wire

ODD_NAME = "<img src=x onerror=alert(1)>é&amp;.txt"
BROWSER = {"Accept": "text/html,*/*", "Accept-Encoding": "br, gzip"}
STRICT = "default-src 'none'; script-src 'nonce-abc'"

# `answer` gives a status, headers and the body's chunks. Each adapter's app only passes them on.
PAGES = f"""
    import gzip, threading

    open({ODD_NAME!r}).read()
    released = threading.Event()
    # The script reports what the browser made of the page.
    PAGE = b'''<!doctype html><html><head><meta charset="utf-8">POLICY<title></title>
    <script nonce="abc">
    let violations = 0; // <body>
    addEventListener("securitypolicyviolation", () => violations++);
    addEventListener("load", () => setTimeout(() => {{
      const banner = document.getElementById("freshcheck-banner");
      const box = banner.getBoundingClientRect(), style = getComputedStyle(banner);
      const seen = banner.contains(document.elementFromPoint(box.x + 20, box.y + box.height / 2));
      document.title = [seen, style.position, style.backgroundColor, violations,
                        document.compatMode, document.images.length].join("|");
    }}, 100));
    </script></head><body class="a>b"><h1>Shop</h1></body></html>'''

    def stream():
        yield b"<body>first"
        released.wait(60)
        released.clear()
        yield b"two"

    def answer(path, header):
        meta = b'''<meta http-equiv="Content-Security-Policy" content="{STRICT}">'''
        page = PAGE.replace(b"POLICY", meta if path == "/meta" else b"")
        headers = {{"Content-Type": "text/html; charset=utf-8", "ETag": '"1"'}}
        if path == "/stream":
            return 200, headers, stream()
        if path == "/release":
            released.set()
        if header("if-none-match") == '"1"':
            return 304, headers, []
        if path == "/strict":
            headers["Content-Security-Policy"] = "{STRICT}"
        if path == "/json":
            headers["Content-Type"] = "application/json"
        if path == "/download":
            headers["Content-Disposition"] = "attachment"
        if path == "/gzip":
            page, headers["Content-Encoding"] = gzip.compress(page, mtime=0), "gzip"
        elif "br" in (header("accept-encoding") or ""):
            page, headers["Content-Encoding"] = b"squeezed", "br"
        return 200, {{**headers, "Content-Length": str(len(page))}}, [page[:70], page[70:]]
"""

WSGI = """
    from freshcheck.wsgi import FreshcheckMiddleware
    import pages

    def lazy(environ, start):
        header = lambda name: environ.get("HTTP_" + name.upper().replace("-", "_"))
        status, headers, chunks = pages.answer(environ["PATH_INFO"], header)
        start(f"{status} Status", list(headers.items()))
        yield from chunks if environ["REQUEST_METHOD"] != "HEAD" else ()

    app = FreshcheckMiddleware(lazy, banner=True)
"""
ASGI = """
    from freshcheck.asgi import FreshcheckMiddleware
    from starlette.requests import Request
    from starlette.responses import StreamingResponse
    import pages

    async def inner(scope, receive, send):
        status, headers, chunks = pages.answer(scope["path"], Request(scope).headers.get)
        await StreamingResponse(chunks, status, headers)(scope, receive, send)

    app = FreshcheckMiddleware(inner, banner=True)
"""
DJANGO = """
    from django.http import HttpResponse, StreamingHttpResponse
    from django.urls import re_path
    import pages

    def view(request):
        status, headers, chunks = pages.answer(request.path, request.headers.get)
        kind = HttpResponse if isinstance(chunks, list) else StreamingHttpResponse
        return kind(chunks, status=status, headers=headers)

    urlpatterns = [re_path("", view)]
"""


def serve(project, adapter, *flags):
    server, source = {
        "wsgi": ("gunicorn", WSGI),
        "asgi": ("uvicorn", ASGI),
        "django": ("runserver", DJANGO),
        "attached": ("gunicorn", WSGI.replace("FreshcheckMiddleware(lazy, banner=True)", "lazy")),
    }[adapter]
    project.app(server, added=True).write({"app.py": source, "pages.py": PAGES, ODD_NAME: "old"})
    if adapter == "django":
        project.edit("settings.py", "DEBUG =", 'FRESHCHECK = {"banner": True}\nDEBUG =')
    more = {"gunicorn": " --threads 2", "uvicorn": " --lifespan off"}.get(server, "")
    started = project.spawn(f"freshcheck run {' '.join(flags)} -- {project.command}{more}").wait()
    assert started.get("/").state == "fresh"
    return started


def without_banner(body):
    return re.sub(rb'<table id="freshcheck-banner".*?</table>', b"", body, count=1)


@pytest.mark.parametrize(
    "how", [["wsgi"], ["asgi", "--banner"], ["django"], ["attached", "--banner"]], ids="".join
)
def test_on_the_wire(project, how):
    server = serve(project, *how)
    fresh = server.get("/")
    assert b'<body class="a>b"><h1>' in fresh.body and fresh.headers["ETag"]
    assert server.get("/", headers=BROWSER).headers["Content-Encoding"] == "br"
    assert server.get("/", headers=BROWSER | {"If-None-Match": '"1"'}).status == 304
    others = [("/json", {}), ("/download", {}), ("/", {"Sec-Fetch-Dest": "empty"})]
    others += [("/", {"HX-Request": "true"}), ("/", {"Accept-Encoding": "br"})]
    untouched = [wire.theirs(server.get(path, headers=headers)) for path, headers in others]

    project.edit(ODD_NAME)

    page = server.get("/", headers=BROWSER | {"If-None-Match": '"1"'})
    assert (page.status, without_banner(page.body)) == (200, fresh.body)
    assert ODD_NAME in LexborHTMLParser(page.body).css_first("body > #freshcheck-banner").text()
    assert (page.headers["ETag"], page.headers["Cache-Control"]) == (None, "no-store")
    head = server.get("/", "HEAD")
    assert head.headers["Content-Length"] == page.headers["Content-Length"] == str(len(page.body))
    assert server.get("/gzip").body == page.body
    remote = server.get("/", headers={"X-Forwarded-For": "203.0.113.9"}).body
    assert b"runs old code" in remote and b".txt" not in remote
    assert [wire.theirs(server.get(p, headers=headers)) for p, headers in others] == untouched
    with wire.sent(project) as posted:
        assert server.get("/", headers=dict([posted.header])).body == fresh.body

    connection = http.client.HTTPConnection(server.host, server.port, timeout=20)
    with contextlib.closing(connection):
        connection.request("GET", "/stream")
        response, first = connection.getresponse(), b""
        while not first.endswith(b"first"):
            first += (byte := response.read(1))
            assert byte
        server.get("/release")
        assert b"freshcheck-banner" in first and response.read() == b"two"


@pytest.mark.long
def test_in_chromium_it_shows_under_any_policy_and_a_file_name_stays_text(project):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" * (os.geteuid() == 0) + " --virtual-time-budget=5000 --dump-dom"
    browser = [programs.require("chromium"), *flags.split()]
    server = serve(project, "attached", "--banner")
    project.edit(ODD_NAME)

    for path, position in (("/gzip", "fixed"), ("/strict", "static"), ("/meta", "static")):
        profile = f"--user-data-dir={project.root.parent / 'profile'}"
        page = LexborHTMLParser(project.run(*browser, profile, server.url + path).out)

        assert page.css_first("title").text() == f"true|{position}|rgb(179, 38, 30)|0|CSS1Compat|0"
        assert ODD_NAME in page.css_first("#freshcheck-banner").text()


@pytest.mark.parametrize(
    "page",
    [
        "<!DOCTYPE html><HTML><head><title>a < <body></title></head>\n<BODY a='>'>@<p>x",
        "<!-- <body> --><style>/*<p>*/</style><script>'<body>'</script ><body>@",
        "<meta charset=utf-8>@<title-bar>no body tag</title-bar>",
        "1 < 2@",
        "@",
        "<head>@<!-- never closed",
    ],
)
@settings(max_examples=25, deadline=None)
@given(size=st.integers(1, 40), zipped=st.booleans())
def test_the_place_does_not_depend_on_how_the_page_is_cut_up(page, size, zipped):
    data = page.replace("@", "").encode()
    data = gzip.compress(data[:9]) + gzip.compress(data[9:]) if zipped else data
    splice = Splice(b"@", b"#", gzipped=zipped)

    chunks = [splice.feed(data[at : at + size]) for at in range(0, len(data), size)]

    assert b"".join(chunks) + splice.feed(b"", last=True) == page.encode()


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        ("", True),
        ("frame-ancestors 'none'", True),
        ("default-src 'none'; style-src 'unsafe-inline'", True),
        ("style-src 'unsafe-inline' 'nonce-a'", False),
        ("style-src 'unsafe-inline'; style-src-attr 'none'", False),
        ("style-src 'unsafe-inline', default-src 'self'", False),
    ],
)
def test_a_style_is_used_only_where_every_policy_allows_it(policy, allowed):
    assert allows_inline_style(policy) is allowed
