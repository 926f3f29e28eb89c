import pytest

from freshcheck.checks.declared import read_checks
from freshcheck.client.request import Request
from freshcheck.config import Config
from freshcheck.contract.plan import make_plan
from freshcheck.errors import UsageError
from tests.client.flags import build_request
from tests.contract.descriptions import (
    STRING,
    answering,
    content,
    document,
    parameter,
    record,
    single,
)

NOBODY = Request("/")
OK = answering({})


def needing(*parameters):
    return answering({}, parameters=list(parameters))


@pytest.mark.parametrize(
    ("fields", "queries"),
    [
        ({"example": "a b&${HOME}"}, ["q=a%20b%26%24%7BHOME%7D"]),
        ({"examples": {"x": {"value": 1}, "y": {"value": False}}}, ["q=1", "q=false"]),
        ({"schema": {"examples": [0]}}, ["q=0"]),
        ({"schema": {"anyOf": [{"default": 5}, {"type": "null"}]}}, ["q=5"]),
        ({"schema": {"items": {"enum": ["a", "b"]}}}, ["q=a"]),
        ({"example": [1, 2]}, ["q=1&q=2"]),
        ({"example": [1, 2], "explode": False}, ["q=1,2"]),
        ({"example": [1, 2], "style": "pipeDelimited"}, ["q=1%7C2"]),
        ({"example": {"a": 1}}, ["a=1"]),
        ({"example": {"a": 1}, "style": "deepObject"}, ["q%5Ba%5D=1"]),
        (content({"example": [1]}), ["q=%5B1%5D"]),
        ({"example": 1, "required": False}, ["", "q=1"]),
        ({"schema": {"default": 1}, "required": False}, [""]),
    ],
)
def test_requests_come_from_examples_and_defaults(load, fields, queries):
    plan = make_plan(load(single(needing(parameter("q", required=True) | fields))), NOBODY)
    assert [call.request.path.partition("?")[2] for call in plan.calls] == queries


@pytest.mark.parametrize(
    ("style", "path"), [("simple", "/a%2F,b"), ("label", "/.a%2F,b"), ("matrix", "/;p=a%2F,b")]
)
def test_path_styles(load, style, path):
    operation = needing(parameter("p", "path", style=style, example=["a/", "b"]))
    (call,) = make_plan(load(document({"/{p}": {"get": operation}})), NOBODY).calls
    assert call.request.path == path


def test_what_cannot_be_sent_is_skipped_with_the_reason(load):
    evil = parameter("X-A", "header", required=True, example="a\r\nB: c")
    paths = {
        "/u/{id}": {"get": needing(parameter("id", "path", schema=STRING))},
        "/v/{id}": {"get": OK},
        "/w": {"get": needing(evil), "head": {}, "delete": OK},
        "/x": {
            "post": answering(
                {}, requestBody={"required": True, **content(STRING, "multipart/mixed")}
            )
        },
        "/feed": {"get": {"responses": {"200": content({}, "text/event-stream")}}},
        "/logout": {"get": OK},
    }
    methods = ("GET", "HEAD", "POST")
    plan = make_plan(load(document(paths)), NOBODY, methods=methods, exclude=["/log*"])
    assert not plan.calls
    assert {skip.operation: skip.reason for skip in plan.skipped} == {
        "GET /u/{id}": "the path parameter `id` has no example or default",
        "GET /v/{id}": "the path parameter `id` has no example or default",
        "GET /w": "the header `X-A` cannot be sent as its example has it",
        "HEAD /w": "the description gives no response for it",
        "DELETE /w": "DELETE is sent only with --method DELETE",
        "POST /x": "its body has no example in JSON, as a form or as text",
        "GET /feed": "an event stream has no end",
        "GET /logout": "left out by --exclude",
    }


def test_bodies_are_put_together_and_deletes_go_last(load):
    schema = record(["id", "n"], id={"readOnly": True}, n={"default": 2}, s={"example": "@f"}, t={})
    form = "application/x-www-form-urlencoded"
    item = {
        "delete": OK,
        "put": answering({}, requestBody=content(schema, form)),
        "post": answering({}, requestBody=content(schema)),
    }
    plan = make_plan(load(document({"/a": item})), NOBODY, methods=("POST", "PUT", "DELETE"))
    assert [(call.request.method, call.request.body) for call in plan.calls] == [
        ("POST", b'{"n": 2, "s": "@f"}'),
        ("PUT", b"n=2&s=%40f"),
        ("DELETE", None),
    ]


def test_given_headers_and_cookies_stand_in_for_parameters(load):
    operation = needing(
        parameter("X-Key", "header", required=True, example="dummy"),
        parameter("sid", "cookie", required=True),
        parameter("lang", "cookie", required=True, example="fr"),
    )
    shared = build_request("/", headers=["x-key: real", "Cookie: sid=1"])
    (call,) = make_plan(load(single(operation)), shared).calls
    assert dict(call.request.headers) == {"x-key": "real", "Cookie": "lang=fr; sid=1"}


def test_a_saved_check_keeps_insecure_and_follows_no_redirect(load, tmp_path):
    checks = ({"name": "moved", "path": "/u/1", "follow": True, "insecure": True},)
    saved = read_checks(Config(tmp_path, checks=checks))
    (call,) = make_plan(load(document({"/u/{id}": {"get": OK}})), NOBODY, saved).calls
    assert (call.request.follow, call.request.insecure) == (False, True)


def test_saved_checks_supply_requests(load, tmp_path):
    checks = (
        {"name": "ada", "path": "/u/1", "headers": ["X-Key: own"]},
        {"name": "task", "run": "pytest"},
        {"name": "make", "path": "/u/1", "data": "${NOT_SET_ANYWHERE}"},
        {"name": "risky", "path": "/u/2", "unsafe": True},
        {"name": "page", "path": "/home"},
    )
    saved = [check for check in read_checks(Config(tmp_path, checks=checks)) if check.path]
    description = load(document({"/u/{id}": {"get": OK, "post": OK}}))
    plan = make_plan(description, build_request("/", headers=["X-Key: all", "X-B: b"]), saved)
    (call,) = plan.calls
    assert (call.request.path, dict(call.request.headers)) == ("/u/1", {"X-Key": "own", "X-B": "b"})
    assert [skip.check or skip.operation for skip in plan.skipped] == [
        *("make", "risky", "page", "POST /u/{id}")
    ]
    with pytest.raises(UsageError, match=r"In the check 'make': .*NOT_SET_ANYWHERE"):
        make_plan(description, NOBODY, saved, methods=["POST"])
    with pytest.raises(UsageError, match="In the check 'x': `headers` must be"):
        read_checks(Config(tmp_path, checks=({"name": "x", "path": "/", "headers": {"a": 1}},)))
