import io

import pytest
from werkzeug.wrappers import Request as ServerRequest

from freshcheck.client.request import Cookie, Request
from freshcheck.errors import UsageError
from tests.client.flags import build_request

FORM = ("Content-Type", "application/x-www-form-urlencoded")


@pytest.mark.parametrize(
    ("flags", "method", "headers", "body"),
    [
        ({}, "GET", (), None),
        ({"method": "delete"}, "DELETE", (), None),
        ({"data": ["a=1", "b=é"]}, "POST", (FORM,), "a=1&b=é".encode()),
        ({"data": [""], "method": "PUT"}, "PUT", (FORM,), b""),
        ({"data": ["1"], "headers": ["content-type: a"]}, "POST", (("content-type", "a"),), b"1"),
        ({"data": ["1"], "headers": ["Content-Type:"]}, "POST", (), b"1"),
        (
            {"headers": ["A;", "B:  x:y ", "B:2"]},
            "GET",
            (("A", ""), ("B", "x:y"), ("B", "2")),
            None,
        ),
        ({"user": "a:b:c"}, "GET", (("Authorization", "Basic YTpiOmM="),), None),
        ({"user": "a:b", "headers": ["Authorization: x"]}, "GET", (("Authorization", "x"),), None),
        ({"cookies": ["a=1"], "headers": ["Cookie: b=2"]}, "GET", (("Cookie", "b=2; a=1"),), None),
    ],
)
def test_flags_follow_curl(flags, method, headers, body):
    request = build_request("users?next=http://x/", **flags)
    assert request.path == "/users?next=http://x/"
    assert (request.method, request.headers, request.body) == (method, headers, body)


def test_only_reading_methods_are_repeatable():
    methods = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
    assert [m for m in methods if Request("/", m).repeatable] == ["GET", "HEAD", "OPTIONS"]


def test_files_and_standard_input_are_read(tmp_path, monkeypatch):
    (tmp_path / "body").write_bytes(b"a=${KEPT}\r\n\xff\n")
    (tmp_path / "headers").write_bytes(b"\xef\xbb\xbfA: 1\r\n\r\nB: 2\r\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"b=2\n")))
    request = build_request("/", data=["@body", "@-"], headers=["@headers"], folder=tmp_path)
    assert request.body == b"a=${KEPT}\xff&b=2"
    assert request.headers == (("A", "1"), ("B", "2"), FORM)


def test_a_server_can_read_the_form(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n--\r\n")
    (tmp_path / "bio").write_text("line\n")
    form = ["name=Ada; é", "bio=<bio", "a=@a.png", "b=@bio;type=text/csv;filename=b c.csv"]
    request = build_request("/", form=form, folder=tmp_path)
    content_type = dict(request.headers)["Content-Type"]
    with ServerRequest.from_values(
        method=request.method, data=request.body, content_type=content_type
    ) as seen:
        assert seen.form.to_dict() == {"name": "Ada; é", "bio": "line\n"}
        assert [(f.filename, f.content_type, f.read()) for f in seen.files.values()] == [
            ("a.png", "image/png", b"\x89PNG\r\n--\r\n"),
            ("b c.csv", "text/csv", b"line\n"),
        ]


def test_a_cookie_file_gives_its_live_cookies(tmp_path):
    (tmp_path / "jar").write_text(
        "# Netscape HTTP Cookie File\n"
        "#HttpOnly_localhost\tFALSE\t/\tFALSE\t0\tsession\tabc\n"
        "localhost\tFALSE\t/\tFALSE\t1\texpired\tx\n"
        "shop.test\tTRUE\t/a\tFALSE\t0\tempty\n"
        "Set-Cookie: saved=def; Path=/\n"
    )
    request = build_request("/", cookies=["jar"], folder=tmp_path)
    assert request.jar == (
        Cookie("session", "abc", "localhost"),
        Cookie("empty", "", ".shop.test", "/a"),
        Cookie("saved", "def"),
    )
    assert request.secrets == ("abc", "def")


def test_variables_are_filled_in_once_and_never_name_a_file(monkeypatch):
    monkeypatch.setenv("A", "@${A}")
    request = build_request("/${A}", data=["${A}", "$${A}", "$A"], headers=["B: ${A}"])
    assert (request.path, request.body) == ("/@${A}", b"@${A}&${A}&$A")
    assert request.headers[0] == ("B", "@${A}")
    assert b"\r\n\r\n@${A}\r\n" in build_request("/", form=["a=${A}"]).body


@pytest.mark.parametrize(
    ("flags", "secrets"),
    [
        ({"headers": ["Authorization: Bearer t0ken"]}, ("Bearer t0ken", "t0ken")),
        ({"headers": ["X-Api-Key: k3y", "X-Author: Ada", "Accept: a/b"]}, ("k3y",)),
        ({"user": "ada:pw"}, ("Basic YWRhOnB3", "YWRhOnB3", "pw")),
        ({"cookies": ["a=one; b=two"]}, ("a=one; b=two", "one", "two")),
        ({"data": ["p=${WORD}"]}, ("x%20y", "x y")),
    ],
)
def test_secrets_are_listed_and_kept_out_of_the_repr(flags, secrets, monkeypatch):
    monkeypatch.setenv("WORD", "x y")
    request = build_request("/", **flags)
    assert request.secrets == secrets
    assert not [secret for secret in secrets if secret in repr(request)]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"path": "http://a:hunter2@localhost:81/u"}, "probe /u --url http://localhost:81"),
        ({"path": "localhost:8000/u"}, "probe /u --url http://localhost:8000"),
        ({"path": "/${NOT_SET_ANYWHERE}"}, "${NOT_SET_ANYWHERE}, which is not set"),
        ({"method": "GET /"}, "not an HTTP method"),
        ({"headers": ["Authorization Bearer hunter2"]}, "-H 'Authorization'"),
        ({"headers": ["Bad Name: 1"]}, "without spaces"),
        ({"headers": ["A: hunter2\r\nB: 2"]}, "header A holds a line break"),
        ({"headers": ["Content-Length: 9"], "data": ["a"]}, "Content-Length"),
        ({"cookies": ["a=hunter2\nb"]}, "-b holds a line break"),
        ({"cookies": ["nowhere"]}, "-b: cannot read 'nowhere'"),
        ({"data": ["@nowhere"]}, "-d: cannot read 'nowhere'"),
        ({"data": ["a"], "form": ["b=1"]}, "-d and -F"),
        ({"form": ["photo"]}, "NAME=VALUE"),
        ({"user": "ada"}, "USER:PASSWORD"),
    ],
)
def test_a_mistake_is_named_without_showing_a_credential(flags, said, tmp_path):
    with pytest.raises(UsageError) as caught:
        build_request(**{"path": "/", **flags}, folder=tmp_path)
    message = f"{caught.value} {caught.value.next}"
    assert said in message
    assert "hunter2" not in message
