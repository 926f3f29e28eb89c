"""`freshcheck contract` and `probe --contract`, against real servers."""

import json
import sys
from xml.etree import ElementTree

import pytest

from tests.contract.descriptions import INTEGER, STRING, answering, document, parameter, record
from tests.scratch import BAD_USAGE, FAILED, STALE, UNPROVEN, UNREACHABLE, VERIFIED, Server

SHOP = """
    def user():
        return {"id": 1, "email": "ada@example.com"}, 200

    def order():
        return {"total": 20}, 200

    def stock():
        return {"left": 3}, 200
"""

FASTAPI = """
    from fastapi import FastAPI, Path
    from fastapi.responses import JSONResponse
    from pydantic import BaseModel

    import shop

    app = FastAPI()

    class User(BaseModel):
        id: int
        email: str

    class Order(BaseModel):
        total: int

    @app.get("/users/{id}", response_model=User)
    def user(id: int = Path(examples=[1])):
        return JSONResponse(*shop.user())

    @app.get("/order", response_model=Order | None)
    def order():
        return JSONResponse(*shop.order())

    @app.get("/stock")
    def stock():
        return JSONResponse(*shop.stock())
"""

DRF = """
    from django.urls import path
    from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema
    from drf_spectacular.views import SpectacularAPIView
    from rest_framework import serializers
    from rest_framework.decorators import api_view
    from rest_framework.response import Response

    import shop

    class User(serializers.Serializer):
        id = serializers.IntegerField(read_only=True)
        email = serializers.EmailField()
        password = serializers.CharField(write_only=True)

    class Order(serializers.Serializer):
        total = serializers.IntegerField()

    ID = OpenApiParameter("id", int, "path", examples=[OpenApiExample("Ada", 1)])

    @extend_schema(responses=User, parameters=[ID])
    @api_view()
    def user(request, id):
        return Response(*shop.user())

    @extend_schema(responses=Order)
    @api_view()
    def order(request):
        return Response(*shop.order())

    @extend_schema(responses=dict)
    @api_view()
    def stock(request):
        return Response(*shop.stock())

    urlpatterns = [
        path("users/<int:id>", user),
        path("order", order),
        path("stock", stock),
        path("api/schema/", SpectacularAPIView.as_view()),
    ]
"""

DRF_SETTINGS = """
    DEBUG = True
    SECRET_KEY = "for tests"
    ROOT_URLCONF = "app"
    INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "rest_framework"]
    REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}
    SPECTACULAR_SETTINGS = {"SERVE_INCLUDE_SCHEMA": False}
"""

FLASK = """
    from flask import Flask

    import shop

    app = Flask(__name__)
    app.add_url_rule("/users/<int:id>", "user", lambda id: shop.user())
    app.add_url_rule("/order", "order", shop.order)
    app.add_url_rule("/stock", "stock", shop.stock)
"""

BY_HAND = """
    openapi: 3.0.3
    info: {title: Shop, version: 2024-01-31}
    paths:
      /users/{id}:
        get:
          parameters: [{name: id, in: path, required: true, example: 1}]
          responses:
            200:
              content:
                application/json:
                  schema: {$ref: "schemas/user.yaml"}
      /order:
        get:
          responses:
            200:
              content:
                application/json:
                  schema: {properties: {total: {type: integer}}}
      /stock:
        get:
          responses:
            200: {description: What is left}
"""

FRAMEWORKS = {
    "uvicorn": {"app.py": FASTAPI},
    "runserver": {"app.py": DRF, "settings.py": DRF_SETTINGS},
    "flask": {
        "app.py": FLASK,
        "openapi.yaml": BY_HAND,
        "schemas/user.yaml": "{required: [id, email], properties: {email: {type: string}}}",
    },
}


def contract(project, *args):
    return project.freshcheck("contract", "--json", *args)


def cases(project, name="junit.xml"):
    """Each JUnit case's name, with its outcome and message."""
    found = ElementTree.parse(project.root / name).iter("testcase")
    return {c.get("name"): (c[0].tag, c[0].get("message")) if len(c) else None for c in found}


@pytest.mark.parametrize("server", FRAMEWORKS)
def test_breaks_are_caught_behind_a_stale_server_that_looks_right(project, server):
    project.app(server).write({**FRAMEWORKS[server], "shop.py": SHOP}).commit()
    run = contract(project, "--keep")
    assert run.verdict == VERIFIED, run
    assert [each["outcome"] for each in run.json["operations"]] == ["passed"] * 3

    project.edit("shop.py", ', "email": "ada@example.com"', "")
    project.edit("shop.py", "20}", '"20"}')
    project.edit("shop.py", "3}, 200", "3}, 409")
    old = Server(int(run.json["url"].rpartition(":")[2]))
    assert old.get("/users/1").json["email"] == "ada@example.com"

    run = contract(project)
    assert run.verdict == FAILED, run
    assert run.json["after"]["stamp"]["state"] == "fresh"
    keys = ("operation", "path", "promised", "actual")
    assert {tuple(each[key] for key in keys) for each in run.json["violations"]} == {
        ("GET /users/{id}", "$.email", "a required string", "nothing"),
        ("GET /order", "$.total", "integer", 'the string "20"'),
        ("GET /stock", "status", "200", "409"),
    }
    assert [each["fired"] for each in run.json["canaries"]] == [True] * 3


LOGIC = """
    import json

    def value(query):
        if "rare" in query:
            return {"value": "rare"}
        return {"value": "old"}

    def schema(query):
        with open("built.json") as file:
            return json.load(file)
"""
VALUE = {"/value": {"get": answering(record(["value"], value=STRING))}}


def describe(project, paths, name="openapi.json"):
    return project.write({name: json.dumps(document(paths))})


def test_old_code_passes_nothing_and_unreached_lines_are_named(project):
    describe(project.app(logic=LOGIC), VALUE).commit().up()
    project.edit("logic.py", '"value": "rare"', '"value": "rarer"')
    run = contract(project, "--restart", "never", "--junit", "junit.xml")
    assert (run.verdict, run.json["stale"][0]["path"]) == (STALE, "logic.py")
    assert [outcome for outcome, _ in cases(project).values()] == ["error"]

    run = project.freshcheck("contract")
    assert run.code == 0 and "did not run  logic.py:5" in run.out, run
    assert contract(project, "--restart", "never", "--require", "edit").verdict == UNPROVEN
    with (project.root / "freshcheck.toml").open("a") as settings:
        settings.write('[[checks]]\nname = "rare"\npath = "/value?rare=1"\n')
    assert contract(project, "--restart", "if-stale", "--require", "all").verdict == VERIFIED


@pytest.mark.long
def test_drift_and_changes_that_break_clients(project):
    paths = {**VALUE, "/gone": {"post": answering({})}}
    describe(describe(project.app(logic=LOGIC), paths), paths, "built.json").commit().up()
    flags = ("--restart", "if-stale", "--published", "/schema")
    run = contract(project, *flags, "--base", "HEAD")
    assert (run.verdict, run.json["published"], run.json["base"]) == (VERIFIED, "/schema", "HEAD")

    describe(project, VALUE)
    run = contract(project, *flags)
    assert (run.verdict, run.json["violations"]) == (FAILED, [])
    assert [(d["operation"], d["tree"]) for d in run.json["drift"]] == [("POST /gone", None)]

    describe(project, VALUE, "built.json")
    run = project.freshcheck("contract", *flags, "--base", "HEAD")
    assert run.code == 1 and "breaks  POST /gone: the operation was removed" in run.out, run

    # With no file to go back to, the base is booted and asked.
    flags = ("--restart", "if-stale", "--openapi", "/schema", "--allow-breaking")
    run = contract(project, *flags, "--base", "HEAD")
    assert (run.verdict, run.json["breaking"][0]["operation"]) == (VERIFIED, "POST /gone")

    describe(project, VALUE, "new.json")
    run = contract(project, "--restart", "never", "--openapi", "new.json", "--base", "HEAD")
    assert run.verdict == UNPROVEN and "The base has no new.json." in run.json["notes"]


GUARDED = """
    from flask import Flask, request

    app = Flask(__name__)
    app.add_url_rule("/away", "away", redirect_to="/login")

    @app.route("/me", methods=["GET", "POST"])
    def me():
        assert request.method == "GET" or open("posted", "w")
        token = request.headers.get("Authorization")
        return ({"id": f"]]><b>\\x1b[2J\\x9b\\ufffe {token}"}, 200) if token else ({}, 401)
"""


@pytest.mark.long
def test_credentials_go_in_and_never_come_out(project):
    me = answering(record(id=INTEGER), security=[{"token": []}])
    missing = {"responses": {"200": {}, "404": {}}}
    paths = {"/me": {"get": me, "post": me}, "/missing": {"get": missing}}
    paths["/away"] = {"get": {"responses": {"200": {}, "default": {}}}}
    describe(project.app("flask").write({"app.py": GUARDED}), paths).commit()
    run = contract(project, "--keep", "--junit", "junit.xml")
    assert run.verdict == UNPROVEN and run.json["summary"].startswith("Nothing was checked")
    assert "-H" in run.json["skipped"][-1]["reason"]
    assert {outcome for outcome, _ in cases(project).values()} == {"error", "skipped"}
    assert not (project.root / "posted").exists()

    project.configure(command=project.command, contract_headers=["Authorization: Bearer ${PLAIN}"])
    run = contract(project, "--junit", "junit.xml")
    assert run.verdict == BAD_USAGE and "contract-headers" in run.json["error"]
    assert list(cases(project)) == ["the run finished"]

    project.env["PLAIN"] = secret = "s3cr3t-of-the-day"
    run = project.freshcheck("contract", "--restart", "never", "-X", "post", "--junit", "junit.xml")
    assert run.code == 1 and "[redacted]" in run.out and (project.root / "posted").exists()
    assert "\x1b" not in run.out and "\x9b" not in run.out
    outcome, message = cases(project)["GET /me"]
    assert outcome == "failure" and "]]><b>" in message and message.isprintable()
    stored = [project.root / "junit.xml", *(project.root / ".freshcheck").rglob("*")]
    assert secret not in run.out + "".join(f.read_text() for f in stored if f.is_file())


MEDDLING = """
    import os, subprocess

    def value(query):
        if "edit" in query:
            subprocess.run(f"echo >> {query['edit']}", shell=True)
        if "die" in query:
            os._exit(1)
        return {"value": "old"}
"""


@pytest.mark.parametrize(
    ("name", "example", "verdict"),
    [("edit", "logic.py", STALE), ("edit", "openapi.json", UNPROVEN), ("die", 1, UNREACHABLE)],
)
def test_trouble_in_the_middle_of_a_run_is_no_pass(project, name, example, verdict):
    operation = answering({}, parameters=[parameter(name, example=example)])
    describe(project.app(logic=MEDDLING), {"/value": {"get": operation}})
    run = contract(project)
    assert (run.verdict, run.json["operations"][0]["outcome"]) == (verdict, "passed"), run
    assert not project.processes()


@pytest.mark.long
def test_a_long_run_shows_progress_beside_its_one_object(project):
    slow = "import time\ndef value(query):\n    time.sleep(2.1 * (not query))\n    return {}"
    operation = answering({}, parameters=[parameter("quick", example=1)])
    run = contract(describe(project.app(logic=slow), {"/value": {"get": operation}}))
    assert (run.verdict, run.err) == (VERIFIED, "freshcheck: 1 of 2 requests done\n")


@pytest.mark.long
def test_a_probe_can_hold_its_answer_to_the_schema(project):
    describe(project.app(logic=LOGIC), VALUE, "built.json").configure(
        command=project.command, openapi="/schema"
    ).commit()
    project.edit("logic.py", '"value": "old"', '"value": 7')
    run = project.probe("/value", "--contract", "-e", "$.value == 7", "--keep")
    assert run.verdict == FAILED
    assert [(e["passed"], e.get("note")) for e in run.json["expectations"]] == [
        (True, None),
        (False, "$.value: promised string, got the number 7"),
    ]
    describe(project, {"/value": {"get": answering(record(value=INTEGER))}}, "mine.json")
    flags = ("--openapi", "mine.json", "--restart", "never")
    assert project.probe("/value", *flags).verdict == VERIFIED
    assert project.probe("/schema", *flags, "--require", "none").verdict == FAILED


def test_bad_input_exits_2(project):
    project.app().write({"api.yaml": "swagger: '2.0'"})
    for args, said in (
        (["--openapi", "api.yaml"], "api.yaml is Swagger 2.0"),
        (["--openapi", "/nope"], "GET /nope answers 404"),
        ([], "no OpenAPI description in the tree, nor on the server at /openapi.json"),
    ):
        run = contract(project, *args)
        assert run.verdict == BAD_USAGE and said in run.json["error"], run
    assert not project.processes()


def test_a_missing_extra_is_named(project):
    bare = "import sys; sys.modules['jsonschema'] = None; from freshcheck.cli import main; main()"
    run = project.app().run(sys.executable, "-c", bare, "contract")
    assert run.code == 2 and "pip install 'freshcheck[contract]'" in run.err
